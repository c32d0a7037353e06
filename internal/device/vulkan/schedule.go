package vulkan

import (
	"cmp"
	"slices"
	"time"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device/vulkan/spirv"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/dtype"
)

const (
	// launchTime is what the smallest launch takes.
	launchTime = 2 * time.Microsecond
	// longSegment is the estimated time at which a replay is cut, so that it can be cancelled
	// and so that other goroutines' work gets a turn.
	longSegment = 20 * time.Millisecond
	// longLaunch is the same for one launch. Watchdogs reset a device after two seconds in one submission.
	longLaunch = 100 * time.Millisecond
)

// speed is a pessimistic roofline model of a device.
type speed struct {
	bytes, flops float64 // in a nanosecond
	groups       int     // that it takes to fill the device
	float64Cost  int     // how many times slower its float64 arithmetic may be
}

func speedOf(p *vk.PhysicalDevice) speed {
	n := units(p)
	if !isHardware(p) {
		return speed{bytes: 1, flops: 2, groups: 8 * n, float64Cost: 1}
	}
	return speed{bytes: 8 * float64(n), flops: 200 * float64(n), groups: 8 * n, float64Cost: hardware.ConsumerFloat64Slowdown}
}

func (s speed) cost(bytes, flops int) time.Duration {
	return launchTime + time.Duration(min(max(float64(bytes)/s.bytes, float64(flops)/s.flops), float64(time.Hour)))
}

// launchCost is cost for a step with a kernel.
func (s speed) launchCost(step *plan.Step) time.Duration {
	if step.Kernel.ComputesIn(dtype.Float64) {
		s.flops /= float64(s.float64Cost)
	}
	return s.cost(step.Bytes, step.Flops)
}

// task is a launch, a part of a long one, or if code is nil a copy.
type task struct {
	step  *plan.Step
	index int // of the step
	code  *code
	grid  vk.Grid
	cost  time.Duration
	level int   // tasks of one level are independent, and depend only on lower levels
	uses  []int // for each buffer, its place in those of the segment
}

func (t *task) writes(buffer int) bool {
	if t.code == nil {
		return buffer == 0
	}
	return t.code.writes[buffer]
}

// words is the size of the task's table.
func (t *task) words() int {
	if t.code == nil {
		return 0
	}
	return len(t.step.Buffers) + len(t.step.Params)
}

// slice cuts a launch into parts that each take about longLaunch, but no smaller than fills the device.
// It cuts along the last axis in use, since the kernel numbers its groups by the width of the grid.
func (t task) slice(s speed) []task {
	width, height := spirv.Grid(t.step.Groups)
	t.grid = vk.Grid{Width: width, Height: height}
	first, count := &t.grid.X, &t.grid.Width
	if height > 1 {
		first, count = &t.grid.Y, &t.grid.Height
	}
	total := int(*count)
	parts := make([]task, max(min(int(t.cost/longLaunch)+1, t.step.Groups/s.groups, total), 1))
	t.cost /= time.Duration(len(parts))
	for i := range parts {
		*first = uint32(i * total / len(parts))
		*count = uint32((i+1)*total/len(parts)) - *first
		parts[i] = t
	}
	return parts
}

// byLevel returns the tasks with their levels, lowest first, so that a barrier between levels is all they need.
// storage maps each slot to one that stands for all those that it may share a block with.
func byLevel(tasks []task, storage []int) []task {
	tasks = slices.Clone(tasks)
	var levels plan.Levels
	for i := range tasks {
		t := &tasks[i]
		slots, writes := make([]int, len(t.step.Buffers)), make([]bool, len(t.step.Buffers))
		for j, slot := range t.step.Buffers {
			slots[j], writes[j] = storage[slot], t.writes(j)
		}
		t.level = levels.Add(slots, writes)
	}
	slices.SortStableFunc(tasks, func(a, b task) int {
		// Copies go first in a level, so that they break up the launches as little as they can.
		return cmp.Or(cmp.Compare(a.level, b.level), cmp.Compare(min(a.words(), 1), min(b.words(), 1)))
	})
	return tasks
}

// segment is a run of launches, or of copies, that goes into one batch.
type segment struct {
	replay *replay
	tasks  []task
	uses   []use
	words  int
	cost   time.Duration

	rings [largestRecorded]ring // guarded by the queue's lock
}

// use is a slot that a segment reads or writes.
type use struct {
	slot   int
	writes bool
}

// overhead is the part of the cost that a launch batch pays only once.
func (s *segment) overhead() time.Duration { return time.Duration(len(s.tasks)) * launchTime }

// small reports whether the launches leave so much of the device idle that a launch batch gains by it.
func (s *segment) small() bool { return s.cost <= 4*s.overhead() }

// long reports whether the launches take far longer to run than to record.
func (s *segment) long() bool { return s.cost >= 20*s.overhead() }

func (r *replay) segments(tasks []task) (list []segment) {
	places := make(map[int]int) // of slots in the last segment's uses
	for _, t := range tasks {
		last := len(list) - 1
		if last < 0 || (list[last].tasks[0].code == nil) != (t.code == nil) ||
			list[last].cost+t.cost > longSegment || list[last].words+t.words() > tableWords {
			list, last = append(list, segment{replay: r}), last+1
			clear(places)
		}
		s := &list[last]
		t.uses = make([]int, len(t.step.Buffers))
		for j, slot := range t.step.Buffers {
			if _, known := places[slot]; !known {
				places[slot] = len(s.uses)
				s.uses = append(s.uses, use{slot: slot})
			}
			t.uses[j] = places[slot]
			s.uses[t.uses[j]].writes = s.uses[t.uses[j]].writes || t.writes(j)
		}
		s.tasks = append(s.tasks, t)
		s.words += t.words()
		s.cost += t.cost
	}
	return list
}
