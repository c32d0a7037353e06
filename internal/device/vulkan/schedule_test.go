package vulkan

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle/internal/compile/plan"
)

// A software driver runs one command at a time, and the validation layers cannot see what a kernel reaches
// by address. So barriers are checked here, against the definition of a hazard.

func tasksOf(steps []plan.Step) []task {
	tasks := make([]task, len(steps))
	for i := range steps {
		tasks[i].step = &steps[i]
		if steps[i].Kernel != nil {
			tasks[i].code = &code{writes: []bool{true, false, false}}
		}
	}
	return tasks
}

func conflict(a, b task, storage []int) bool {
	for i, x := range a.step.Buffers {
		for j, y := range b.step.Buffers {
			if storage[x] == storage[y] && (i == 0 || j == 0) {
				return true
			}
		}
	}
	return false
}

func TestLevelsAreTheLowestWithoutHazards(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		storage := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, rng.IntN(11), rng.IntN(10)}
		tasks := tasksOf(randomSteps(rng, 20, len(storage), 1))
		sorted := byLevel(tasks, storage)
		if !slices.IsSortedFunc(sorted, func(a, b task) int { return a.level - b.level }) {
			t.Fatal("not in order of level")
		}
		levels := map[*plan.Step]int{}
		for _, task := range sorted {
			levels[task.step] = task.level
		}
		for i, later := range tasks {
			want := 1
			for _, earlier := range tasks[:i] {
				if conflict(earlier, later, storage) {
					want = max(want, levels[earlier.step]+1)
				}
			}
			if got := levels[later.step]; got != want {
				t.Fatalf("task %d has level %d, want %d", i, got, want)
			}
		}
	}
}

func TestBarriersStandExactlyAtHazards(t *testing.T) {
	storage := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 5}
	blocks := make([]block, len(storage))
	h := hazards{epoch: 1}
	var epoch []task
	for i, next := range tasksOf(randomSteps(rand.New(rand.NewPCG(7, 8)), 2000, len(storage), 1)) {
		var accesses []access
		for j, slot := range next.step.Buffers {
			accesses = append(accesses, access{&blocks[storage[slot]], j == 0})
		}
		h.unknown = h.unknown || i%50 == 0
		want := i%50 == 0 || slices.ContainsFunc(epoch, func(earlier task) bool { return conflict(earlier, next, storage) })
		if got := h.admit(accesses); got != want {
			t.Fatalf("command %d: barrier is %v, want %v", i, got, want)
		}
		if want {
			epoch = nil
		}
		epoch = append(epoch, next)
	}
}
