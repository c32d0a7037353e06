package cuda

import (
	"context"
	"time"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
)

// replay is a device.Replay: a plan's steps, in segments that are each queued at once.
type replay struct {
	steps    int
	segments []*segment
	estimate time.Duration
}

// A launch that starts early has its groups go wherever the kernel before has left room. So they are spread unevenly,
// which costs a long launch more than it gains. These bound its estimated time, if memory is its bound and if arithmetic is.
const maxEarly, maxEarlyArithmetic = 50 * time.Microsecond, 6 * time.Microsecond

// task is a launch, or a part of a long one.
type task struct {
	plan.Step
	index      int // of the step
	code       *code
	uses       []int // for each buffer, its place in those of the segment
	maps       taskMaps
	grid       *gridLaunch // nil but for the caller's own kernel
	firstGroup int
	isCopy     bool
	early      bool // it may start before the one before it has ended
	beside     bool // it also does its work then, since the two are independent
	short      bool // it leaves room for other launches
}

// skipped reports whether a donation has made a copy's buffers one.
func (t *task) skipped(addresses []cu.Pointer) bool {
	return t.isCopy && addresses[t.uses[0]] == addresses[t.uses[1]]
}

// start returns the first of the task's arguments.
func (t *task) start() ptx.Start { return ptx.Start{Group: t.firstGroup, Beside: t.beside} }

func (t *task) launch(words []uint64, early bool) cu.Launch {
	return cu.Launch{Kernel: t.code.kernel, Groups: t.Groups, Layers: 1, Lanes: t.code.lanes, Words: words, Early: early && t.early}
}

func (b *backend) Prepare(steps []plan.Step, codes []device.Code, sizes []int) (device.Replay, error) {
	r := &replay{steps: len(steps)}
	for _, i := range b.launchOrder(steps) {
		step := steps[i]
		t := task{Step: step, index: i, isCopy: step.Kernel == nil}
		if c, ok := codes[i].(*moduleCode); ok {
			r.addExternal(b, t, c)
			continue
		}
		if !t.isCopy {
			t.code = codes[i].(*code)
		} else if bytes := min(sizes[step.Buffers[0]], sizes[step.Buffers[1]]); bytes > 0 {
			var err error
			if t.Step, t.code, err = b.copyStep(step.Buffers, bytes); err != nil {
				return nil, err
			}
		} else {
			continue
		}
		cost := b.speed.LaunchCost(&t.Step)
		t.early, t.short = b.startsEarly(&t.Step, cost), b.isShort(&step)
		parts, groups, wave := b.speed.Parts(cost, t.Groups), t.Groups, max(t.Kernel.Cluster, 1)
		if all := b.target.Units / wave * wave; t.Kernel.Pipelined() && groups%all == 0 {
			wave = all
		}
		parts = min(parts, groups/wave)
		start := func(part int) int { return part * (groups / wave) / parts * wave }
		for part := range parts {
			t.firstGroup, t.Groups = start(part), start(part+1)-start(part)
			r.add(b, t, cost/time.Duration(parts))
		}
	}
	for _, s := range r.segments {
		if err := s.prepare(); err != nil {
			r.Release()
			return nil, err
		}
	}
	return r, nil
}

func (b *backend) startsEarly(s *plan.Step, cost time.Duration) bool {
	limit := maxEarly
	if cost > b.speed.Cost(s.Bytes, 0) && !s.Kernel.Pipelined() {
		limit = maxEarlyArithmetic
	}
	return cost <= limit || b.spreadsEvenly(s)
}

// spreadsEvenly reports whether a launch's groups are shared out evenly wherever the first ones go:
// they are many, or a unit has room for only one.
func (b *backend) spreadsEvenly(s *plan.Step) bool {
	const many = 16 // for each unit
	return s.Groups >= many*b.target.Units || s.Kernel.Pipelined() && 2*ptx.SharedBytes(s.Kernel) > b.target.Pipelines.SharedBytes
}

func (r *replay) add(b *backend, t task, cost time.Duration) {
	last := len(r.segments) - 1
	if last < 0 || r.segments[last].external() || r.segments[last].cost+cost > device.LongSegment {
		r.segments, last = append(r.segments, &segment{backend: b}), last+1
	}
	r.segments[last].add(t, cost)
	r.estimate += cost
}

// Estimate implements device.Estimator.
func (r *replay) Estimate() time.Duration { return r.estimate }

func (r *replay) Release() {
	for _, s := range r.segments {
		s.release()
	}
}

func (b *backend) Run(ctx context.Context, r device.Replay, slots []device.Block) error {
	return b.run(ctx, r.(*replay), func(s *segment) error {
		if !b.tryLock() {
			if s.batchable() {
				return b.runInRound(s, slots)
			}
			b.lock()
		}
		return b.submit(s, slots, s.start)
	})
}

// run calls start for each segment, when the queue has room for it.
func (b *backend) run(ctx context.Context, r *replay, start func(*segment) error) error {
	for _, s := range r.segments {
		if err := b.admit(ctx, s.cost); err != nil {
			return err
		}
		if err := start(s); err != nil {
			return err
		}
	}
	return nil
}

// submit calls start with the addresses of the segment's uses, and unlocks b.launching.
func (b *backend) submit(s *segment, slots []device.Block, start func([]cu.Pointer) error) error {
	defer b.launching.Unlock()
	defer b.noteSubmit(time.Now())
	b.addresses = s.addresses(b.addresses[:0], slots)
	return start(b.addresses)
}

func (b *backend) noteSubmit(began time.Time) {
	b.counters.Submits.Add(1)
	b.counters.SubmitTime.Add(int64(time.Since(began)))
}
