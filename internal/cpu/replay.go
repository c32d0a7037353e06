package cpu

import (
	"context"
	"time"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/plan"
)

type replay []step

type step struct {
	code    code // nil for a copy
	groups  int
	params  []uint64
	buffers []int
	cost    time.Duration
}

func (replay) Release() {}

func (b *backend) Prepare(steps []plan.Step, codes []driver.Code, _ []int) (driver.Replay, error) {
	r := make(replay, len(steps))
	for i, s := range steps {
		cost := time.Duration(s.Bytes/b.engine.bytesPerNano + s.Flops/b.engine.flopsPerNano)
		r[i] = step{groups: s.Groups, params: s.Params, buffers: s.Buffers, cost: cost}
		r[i].code, _ = codes[i].(code)
	}
	return r, nil
}

func (b *backend) Run(ctx context.Context, r driver.Replay, slots []driver.Block) error {
	return b.run(ctx, r.(replay), slots, nil)
}

func (b *backend) HasClock() bool { return true }

func (b *backend) Time(ctx context.Context, r driver.Replay, slots []driver.Block, done func([]driver.Span)) error {
	spans := make([]driver.Span, len(r.(replay)))
	err := b.run(ctx, r.(replay), slots, spans)
	if err == nil {
		done(spans)
	}
	return err
}

// run fills spans, unless that is nil.
func (b *backend) run(ctx context.Context, steps replay, slots []driver.Block, spans []driver.Span) (err error) {
	start := now()
	t := b.newTask(ctx)
	for i := 0; i < len(steps) && err == nil; i++ {
		s := &steps[i]
		if s.code == nil && slots[s.buffers[0]] == slots[s.buffers[1]] {
			continue
		}
		if spans == nil {
			err = b.step(t, s, slots)
		} else {
			spans[i].Start = now()
			err = b.step(t, s, slots)
			spans[i].End = now()
		}
	}
	b.putTask(t)
	b.counters.Submits.Add(1)
	b.counters.DeviceTime.Add(int64(now() - start))
	return err
}

func (b *backend) step(t *task, s *step, slots []driver.Block) error {
	if s.code == nil {
		return b.copy(t.ctx, b.Bytes(slots[s.buffers[0]]), b.Bytes(slots[s.buffers[1]]))
	}
	t.buffers = t.buffers[:0]
	for _, slot := range s.buffers {
		t.buffers = append(t.buffers, b.Bytes(slots[slot]))
	}
	t.code, t.params = s.code, s.params
	return b.workers.do(t, s.groups, s.cost)
}

func (b *backend) newTask(ctx context.Context) *task {
	t := b.tasks.Get().(*task)
	t.ctx = ctx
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
	copy(dst[first*copyGroup:], src[first*copyGroup:min(end*copyGroup, len(src))])
	return nil
}

func (b *backend) copy(ctx context.Context, dst, src []byte) error {
	src = src[:min(len(src), len(dst))]
	if len(src) <= 16*copyGroup {
		copy(dst, src)
		return nil
	}
	t := b.newTask(ctx)
	defer b.putTask(t)
	t.code, t.buffers = copier{}, append(t.buffers[:0], dst, src)
	return b.workers.do(t, (len(src)+copyGroup-1)/copyGroup, time.Duration(len(src)/copyBytesPerNano))
}
