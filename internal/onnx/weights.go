package onnx

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/mapped"
	"github.com/axle/axle/internal/ints"
)

// loadWeights checks every tensor before it copies any.
func (p *Program) loadWeights(ctx context.Context, f *File) {
	narrow, info := p.onlyNarrowed(), p.device.Info()
	room := cmp.Or(info.Memory, math.MaxInt64)
	for _, s := range f.tensors {
		check(ctx.Err())
		if s.location != "" {
			f.externalData(s)
		} else {
			s.checkSize()
		}
		// Tensors may share their external data, so a small file can ask for any amount.
		if room -= int64(s.bytes() >> ints.Bit(narrow[s])); room < 0 {
			check(fault.New(axle.ErrOutOfMemory, "out of memory: its weights need more than the %d bytes that %s may use", info.Memory, info.Spec))
		}
	}
	onHost := newBudget(ctx, info.Memory)
	tied := f.tiedTables(ctx, narrow)
	// A tensor is resident twice while it is copied, so the largest go first.
	for _, s := range slices.SortedStableFunc(slices.Values(f.tensors), func(a, b *stored) int { return cmp.Compare(b.bytes(), a.bytes()) }) {
		check(ctx.Err())
		if tied[s] != nil {
			continue
		}
		from, data := f.data(s)
		slight := s.dtype() == axle.Float16 && (len(s.shape) == 1 || sizeOf(s.shape) <= mostOnHost) && areSlight(data)
		if sizeOf(s.shape) <= mostOnHost {
			onHost.spend(len(data), "'s small weights")
			s.value = s.onHost(data)
			s.value.fixed, s.value.slight = true, slight
			continue
		}
		v := &value{dtype: s.dtype(), shape: s.shape, fixed: true, slight: slight}
		s.value = v
		v.tensor = p.scope.Track(axle.FromBytes(p.device, v.dtype, data, s.shape...))
		checkUsable(v.tensor)
		from.Evict(data)
		if narrow[s] {
			p.narrowWeight(ctx, v)
		}
	}
	for table, matrix := range tied {
		table.value = tensorValue(matrix.value.tensor.Transpose())
		table.value.fixed = true
	}
	f.checkWhole()
}

// checkWhole fails if a file has been cut short, which is no memory fault unless a whole page that was read is gone.
func (f *File) checkWhole() {
	cut := f.own.CutShort()
	for _, m := range f.external {
		cut = cut || m.CutShort()
	}
	if cut {
		check(mapped.ErrCutShort)
	}
}

// data returns the elements of a checked tensor, and the file that they are from.
func (f *File) data(s *stored) (*mapped.File, []byte) {
	if s.location != "" {
		return f.externalFile(s), f.externalData(s)
	}
	return f.own, s.elements()
}

// usedOtherwise returns the names that are outputs of g or its subgraphs, or are inputs other than in the given way.
func (g *graph) usedOtherwise(way func(n *node, input int) bool) map[string]bool {
	used := make(map[string]bool)
	var visit func(g *graph)
	visit = func(g *graph) {
		for _, out := range g.outputs {
			used[out.Name] = true
		}
		for _, n := range g.nodes {
			for i, name := range n.inputs {
				used[name] = used[name] || !way(n, i)
			}
			for _, a := range n.attributes {
				if a.graph != nil {
					visit(a.graph)
				}
			}
		}
	}
	visit(g)
	return used
}
