package jit

import (
	"slices"

	m "github.com/axle/axle/internal/device/cpu/machine"
)

// liveInterval is the range of instructions during which a register may be needed. A register that enters
// a loop from outside is needed until the loop's end.
type liveInterval struct{ start, end int32 }

// loopEnds maps the position of each enter to that of its leave.
func loopEnds(instrs []instr) map[int32]int32 {
	ends := make(map[int32]int32)
	var open []int32
	for pos := range instrs {
		switch instrs[pos].Op {
		case enter:
			open = append(open, int32(pos))
		case leave:
			ends[open[len(open)-1]], open = int32(pos), open[:len(open)-1]
		}
	}
	return ends
}

// findLives gives each register's life. One that no instruction defines starts at -1.
func findLives(instrs []instr, vregs int) []liveInterval {
	lives := make([]liveInterval, vregs)
	for r := range lives {
		lives[r] = liveInterval{-1, -1}
	}
	ends := loopEnds(instrs)
	var loops []liveInterval
	touch := func(r m.Reg, pos int32) {
		v := &lives[r]
		for _, loop := range loops {
			if loop.start > v.start {
				pos = loop.end
				break
			}
		}
		v.end = max(v.end, pos)
	}
	for i := range instrs {
		in, pos := &instrs[i], int32(i)
		switch in.Op {
		case enter:
			loops = append(loops, liveInterval{pos, ends[pos]})
		case leave:
			loops = loops[:len(loops)-1]
		}
		for _, s := range in.Src {
			if s > 0 {
				touch(s, pos)
			}
		}
		if in.Dst != m.None {
			if lives[in.Dst].start < 0 {
				lives[in.Dst].start = pos
			}
			touch(in.Dst, pos)
		}
	}
	return lives
}

// markDeaths notes the operands that are read for the last time. That includes a variable that is certain
// to be written before it is next read, which is what lets an accumulator be updated in place.
func markDeaths(instrs []instr, lives []liveInterval) {
	overwritten := make([]int32, len(lives)) // in which straight run of instructions
	run := int32(1)
	for pos := len(instrs) - 1; pos >= 0; pos-- {
		in := &instrs[pos]
		if in.Op >= m.Label && in.Op != m.Poll {
			run++
		}
		overwritten[in.Dst] = run
		for i, s := range in.Src {
			if s > 0 && (lives[s].end == int32(pos) || overwritten[s] == run) {
				in.dies |= 1 << i
			}
		}
		for _, s := range in.Src {
			overwritten[max(s, 0)] = 0
		}
	}
}

// uses lists, for each register, the positions where it is read.
type uses struct {
	first     []int32 // into positions
	positions []int32
}

func findUses(instrs []instr, vregs int) uses {
	first := make([]int32, vregs+2)
	for i := range instrs {
		for _, s := range instrs[i].Src {
			if s > 0 {
				first[s+2]++
			}
		}
	}
	for r := 1; r < len(first); r++ {
		first[r] += first[r-1]
	}
	positions := make([]int32, first[len(first)-1])
	for i := range instrs {
		for _, s := range instrs[i].Src {
			if s > 0 {
				positions[first[s+1]] = int32(i)
				first[s+1]++
			}
		}
	}
	return uses{first, positions}
}

// after lists the uses of r that come after pos.
func (u *uses) after(r m.Reg, pos int32) []int32 {
	all := u.positions[u.first[r]:u.first[r+1]]
	i, _ := slices.BinarySearch(all, pos+1)
	return all[i:]
}
