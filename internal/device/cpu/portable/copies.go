package portable

import (
	"github.com/axle/axle/internal/compile/kernel"
)

// swizzleBytes is the length after which a Swizzled array's pattern repeats. Here such an array is in plain order.
const swizzleBytes = kernel.LineBytes * kernel.SwizzleLines

func checkAligned(what string, elements, size, bytes int) {
	if elements*size%bytes != 0 {
		fail("%s %d is misaligned: it must be a multiple of %d", what, elements, bytes/size)
	}
}

// elements returns the bytes of n of an array's.
func (s *subgroup) elements(id kernel.MemID, first, n int) []byte {
	size := s.k.Mems[id].Type.Size()
	checkRange(id, first, n, len(s.arrays[id])/size)
	return s.arrays[id][first*size:][:n*size]
}

func (a *assembler) copyVec(in *kernel.Instr) op {
	s, to, from, size := a.part, in.Mem(), a.k.Source(in), a.k.Mems[in.Mem()].Type.Size()
	source, guard, index := a.laneInts(in.Args[0]), a.laneGuard(in.Args[1]), a.laneInts(in.Args[2])
	n, lanes := kernel.CopyBytes/size, a.k.Lanes
	return func() {
		s.copied = s.copies
		for lane := range lanes {
			checkAligned("index", index(lane), size, kernel.CopyBytes)
			s.write(s.pipeline, to, index(lane), n, event{s.copies, s.access, s.agent(itsCopies), int16(lane)})
			d := s.elements(to, index(lane), n)
			if clear(d); guard(lane) != 0 {
				checkAligned("source index", source(lane), size, kernel.CopyBytes)
				copy(d, s.elements(from, source(lane), n))
			}
		}
	}
}

func (a *assembler) copyTile(in *kernel.Instr) op {
	s, to, m, size := a.part, in.Mem(), &a.k.Maps[in.Map()], a.k.Mems[in.Mem()].Type.Size()
	var args []func(int) int
	for _, x := range in.Args {
		args = append(args, a.agreed(x))
	}
	width, coordinates := kernel.LineBytes/size, make([]int, len(m.Sizes))
	return func() {
		index, number := args[0](0), args[1](0)
		for axis := range coordinates {
			coordinates[axis] = args[2+axis](0)
		}
		s.checkMap(m, size)
		checkAligned("index", index, size, swizzleBytes)
		checkAligned("first coordinate", coordinates[0], size, kernel.CopyBytes)
		b := s.openPhase(s.pipeline, number)
		b.copiers, b.copied = append(b.copiers, s.agent(itsLanes)), b.phase+1
		receivers, lines := []*pipeline{s.pipeline}, s.k.Share(m)
		if m.Multicast {
			receivers, index, coordinates[1] = s.cluster.groups, index+s.rank*lines*width, coordinates[1]+s.rank*lines
		}
		b.owed += len(receivers)
		first := coordinates[1]
		for _, p := range receivers {
			s.write(p, to, index, lines*width, event{s.openPhase(p, number).phase + 1, s.access, p.barrierAgent(number), several})
			for line := range lines {
				coordinates[1] = first + line
				s.copyLine(p.subgroups[0].elements(to, index+line*width, width), m, coordinates)
			}
			s.land(p, number)
		}
	}
}

func (s *subgroup) param(i int) int { return int(s.k.Params[i].Int(s.params[i])) }

func (s *subgroup) checkMap(m *kernel.TensorMap, size int) {
	checkAligned("the tensor map's offset", s.param(m.Offset), size, kernel.CopyBytes)
	for _, stride := range m.Strides {
		if checkAligned("the tensor map's stride", s.param(stride), size, kernel.CopyBytes); s.param(stride) < 0 {
			fail("the tensor map has a negative stride")
		}
	}
	for _, n := range m.Sizes {
		if s.param(n) < 1 {
			fail("the tensor map has an axis of size %d", s.param(n))
		}
	}
}

// copyLine fills d from some coordinates of a tensor on.
func (s *subgroup) copyLine(d []byte, m *kernel.TensorMap, coordinates []int) {
	clear(d)
	at, size := s.param(m.Offset), s.k.Mems[m.Source].Type.Size()
	for axis, c := range coordinates[1:] {
		if c < 0 || c >= s.param(m.Sizes[axis+1]) {
			return
		}
		at += c * s.param(m.Strides[axis])
	}
	if first, end := max(coordinates[0], 0), min(coordinates[0]+len(d)/size, s.param(m.Sizes[0])); first < end {
		copy(d[(first-coordinates[0])*size:], s.elements(m.Source, at+first, end-first))
	}
}
