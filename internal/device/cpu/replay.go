package cpu

import (
	"context"
	"slices"
	"time"
	"unsafe"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/multicore"
)

type replay struct {
	steps []step
	sizes []int
	tuner *threadTuner // nil if no step is parallel, or the steps are long

	// The temporaries that it provides (see device.Provider) are in the arena of the task that runs it.
	offsets  []int // by slot; -1 for the others
	provided int   // bytes
}

type step struct {
	code    code // nil for a copy
	groups  int
	params  []uint64
	buffers []int
	cost    time.Duration
}

func (*replay) Release() {}

func (b *backend) Prepare(steps []plan.Step, codes []device.Code, sizes []int) (device.Replay, error) {
	r := &replay{steps: make([]step, len(steps)), sizes: sizes, offsets: slices.Repeat([]int{-1}, len(sizes))}
	for i, s := range steps {
		cost := time.Duration(s.Bytes/b.engine.bytesPerNano + s.Flops/b.engine.flopsPerNano)
		r.steps[i] = step{groups: s.Groups, params: s.Params, buffers: s.Buffers, cost: cost}
		r.steps[i].code, _ = codes[i].(code)
	}
	parallel := func(s step) bool { return worthParallel(s.groups, s.cost) }
	if r.Estimate() < longestTuned && slices.ContainsFunc(r.steps, parallel) {
		r.tuner = new(threadTuner)
	}
	return r, nil
}

// Estimate implements device.Estimator, for one thread.
func (r *replay) Estimate() (total time.Duration) {
	for _, s := range r.steps {
		total += s.cost
	}
	return total
}

func (r *replay) Provide(slots []int) bool {
	for _, slot := range slots {
		r.offsets[slot] = r.provided
		r.provided += ints.RoundUp(r.sizes[slot], alignment)
	}
	return true
}

func (b *backend) Run(ctx context.Context, r device.Replay, slots []device.Block) error {
	return b.run(ctx, r.(*replay), slots, nil)
}

func (b *backend) HasClock() bool { return true }

func (b *backend) Time(ctx context.Context, r device.Replay, slots []device.Block, done func([]device.Span)) error {
	spans := make([]device.Span, len(r.(*replay).steps))
	err := b.run(ctx, r.(*replay), slots, spans)
	if err == nil {
		done(spans)
	}
	return err
}

// run runs the steps in order. It times each into spans, unless that is nil.
func (b *backend) run(ctx context.Context, r *replay, slots []device.Block, spans []device.Span) (err error) {
	start := now()
	t := b.newTask(ctx)
	trial := -1
	if r.tuner != nil {
		t.threads, trial = r.tuner.next()
	}
	temps := t.temps.reserve(r.provided)
	for i := 0; i < len(r.steps) && err == nil; i++ {
		s := &r.steps[i]
		t.buffers = t.buffers[:0]
		for _, slot := range s.buffers {
			if at := r.offsets[slot]; at >= 0 {
				t.buffers = append(t.buffers, temps[at:][:r.sizes[slot]])
			} else {
				t.buffers = append(t.buffers, b.Bytes(slots[slot]))
			}
		}
		if s.code == nil && unsafe.SliceData(t.buffers[0]) == unsafe.SliceData(t.buffers[1]) {
			continue
		}
		if spans == nil {
			err = b.step(t, s)
		} else {
			spans[i].Start = now()
			err = b.step(t, s)
			spans[i].End = now()
		}
	}
	b.putTask(t)
	b.counters.Submits.Add(1)
	took := now() - start
	b.counters.DeviceTime.Add(int64(took))
	if trial >= 0 {
		r.tuner.report(trial, took)
	}
	return err
}

func (b *backend) step(t *task, s *step) error {
	if s.code == nil {
		return b.copy(t.ctx, t.buffers[0], t.buffers[1])
	}
	t.code, t.params = s.code, s.params
	return b.workers.do(t, s.groups, s.cost)
}

func (b *backend) newTask(ctx context.Context) *task {
	t := b.tasks.Get().(*task)
	t.ctx, t.threads = ctx, everyThread
	return t
}

func (b *backend) putTask(t *task) {
	clear(t.buffers[:cap(t.buffers)])
	t.ctx, t.code = nil, nil
	b.tasks.Put(t)
}

const (
	copyGroup        = 64 << 10
	copyBytesPerNano = 16
)

// copier is the code that copies the second buffer to the first.
type copier struct{}

func (copier) Release() {}

func (copier) run(t *task, _ *scratch, first, end int) error {
	dst, src := t.buffers[0], t.buffers[1]
	return multicore.Copy(dst[first*copyGroup:], src[first*copyGroup:min(end*copyGroup, len(src))])
}

func (b *backend) copy(ctx context.Context, dst, src []byte) error {
	src = src[:min(len(src), len(dst))]
	if len(src) <= 16*copyGroup {
		return multicore.Copy(dst, src)
	}
	t := b.newTask(ctx)
	defer b.putTask(t)
	t.code, t.buffers = copier{}, append(t.buffers[:0], dst, src)
	return b.workers.do(t, ints.CeilDiv(len(src), copyGroup), time.Duration(len(src)/copyBytesPerNano))
}
