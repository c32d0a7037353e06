package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/testing/expect"
)

func withLevels(slots []plan.Slot, steps ...plan.Step) []plan.Step {
	plan.SetLevels(steps, slots)
	return steps
}

func plainSlots(n int) []plan.Slot { return slices.Repeat([]plan.Slot{{Donor: -1}}, n) }

func TestOnlyIndependentShortLaunchesGoSideBySide(t *testing.T) {
	long, donated := add(5, 0, 0), plainSlots(6)
	long.Bytes, donated[3].Donor = 1<<30, 1
	for name, c := range map[string]struct {
		steps  []plan.Step
		order  []int
		beside []bool
	}{
		"two chains":    {withLevels(plainSlots(6), add(1, 0, 0), add(2, 1, 1), add(3, 0, 0), add(4, 3, 3)), []int{0, 2, 1, 3}, []bool{false, true, false, true}},
		"a slot reused": {withLevels(plainSlots(6), add(2, 1, 1), add(1, 0, 0)), []int{0, 1}, []bool{false, false}},
		"a donation":    {withLevels(donated, add(2, 1, 1), add(3, 0, 0)), []int{0, 1}, []bool{false, false}},
		"a long launch": {withLevels(plainSlots(6), add(1, 0, 0), long, add(3, 0, 0)), []int{0, 1, 2}, []bool{false, false, false}},
		"a copy":        {withLevels(plainSlots(6), add(1, 0, 0), plan.Step{Buffers: []int{2, 0}}, add(3, 0, 0)), []int{1, 0, 2}, []bool{false, false, true}},
		"no levels":     {[]plan.Step{add(1, 0, 0), add(2, 1, 1)}, []int{0, 1}, []bool{false, false}},
	} {
		var order []int
		var beside []bool
		for _, s := range expect.Must(newFake(t).prepare(c.steps, 6, requestBytes)).(*replay).segments {
			for _, task := range s.tasks {
				order, beside = append(order, task.index), append(beside, task.beside)
			}
		}
		if !slices.Equal(order, c.order) || !slices.Equal(beside, c.beside) {
			t.Errorf("%s: steps %v go beside the one before: %v", name, order, beside)
		}
	}
}

// Slots are read and overwritten again and again, so a launch that did not wait, or read a stale line, would change the sums.
func TestLaunchesSideBySideGiveTheResultsOfLaunchesInTurn(t *testing.T) {
	onFakeAndGPU(t, func(t *testing.T, r rig) {
		const slots, launches, runs = 24, 200, 50
		random := rand.New(rand.NewPCG(1, 2))
		var steps []plan.Step
		for range launches {
			steps = append(steps, add(random.IntN(slots), random.IntN(slots), random.IntN(slots)))
		}
		prepared := expect.Must(r.prepare(withLevels(plainSlots(slots), steps...), slots, requestBytes))
		want, blocks := make([][]byte, slots), make([]device.Block, slots)
		for i := range blocks {
			blocks[i] = r.upload(make([]byte, requestBytes))
		}
		for run := range runs {
			for i, blk := range blocks {
				want[i] = noise(run*slots+i, requestBytes)
				expect.OK(t, r.Write(blk, 0, want[i]))
			}
			expect.OK(t, r.Run(t.Context(), prepared, blocks))
			for _, s := range steps {
				for i := range requestBytes {
					want[s.Buffers[0]][i] = want[s.Buffers[1]][i] + want[s.Buffers[2]][i]
				}
			}
			for i, blk := range blocks {
				if !slices.Equal(r.download(blk, requestBytes), want[i]) {
					t.Fatalf("slot %d is wrong in run %d", i, run)
				}
			}
		}
	})
}
