package vulkan

import (
	"context"
	"slices"
	"time"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/plan"
	"github.com/axle/axle/internal/spirv"
	"github.com/axle/axle/internal/vulkan/vk"
)

// replay is a driver.Replay.
type replay struct {
	backend *backend
	tasks   []task // in the plan's order
	sizes   []int
	steps   int

	// These are guarded by backend.scheduling. Slots that were one block in any run stay joined,
	// so the schedule changes only in the first few runs, as donations are seen.
	storage  []int     // see byLevel
	schedule []segment // for that storage; nil if out of date

	recordings []*recording // guarded by the queue's lock
}

// copied is the number of bytes that a step without a kernel moves.
func (r *replay) copied(step *plan.Step) int {
	return min(r.sizes[step.Buffers[0]], r.sizes[step.Buffers[1]])
}

// Prepare implements driver.Backend.
func (b *backend) Prepare(steps []plan.Step, codes []driver.Code, sizes []int) (driver.Replay, error) {
	r := &replay{backend: b, steps: len(steps), sizes: slices.Clone(sizes), storage: make([]int, len(sizes))}
	for slot := range r.storage {
		r.storage[slot] = slot
	}
	for i, step := range steps {
		if step.Kernel == nil {
			if size := r.copied(&step); size > 0 {
				r.tasks = append(r.tasks, task{step: &step, index: i, cost: b.speed.cost(2*size, 0)})
			}
			continue
		}
		t := task{step: &step, index: i, code: codes[i].(*code), cost: b.speed.cost(step.Bytes, step.Flops)}
		if t.words() > tableWords {
			return nil, fault.New(fault.ErrUnsupported, "a kernel has %d buffers and parameters, and the limit is %d", t.words(), tableWords)
		}
		r.tasks = append(r.tasks, t.slice(b.speed)...)
	}
	return r, nil
}

// Release implements driver.Replay.
func (r *replay) Release() {
	b := r.backend
	b.queue.afterAll(func() {
		for _, rec := range r.recordings {
			b.discard(rec)
		}
	})
}

// Run implements driver.Backend.
func (b *backend) Run(ctx context.Context, prepared driver.Replay, slots []driver.Block) error {
	r, q := prepared.(*replay), b.queue
	schedule := r.scheduleFor(slots)
	for i := range schedule {
		s := &schedule[i]
		if err := q.enter(ctx, s.words); err != nil {
			return err
		}
		start := time.Now()
		if rec := r.recordingOf(s); rec != nil {
			rec.enqueue(q, s, slots)
		} else {
			for j := range s.tasks {
				r.enqueue(&s.tasks[j], slots)
			}
		}
		q.open.cost += s.cost
		b.counters.RecordTime.Add(int64(time.Since(start)))
		if err := q.leave(); err != nil {
			return err
		}
	}
	return nil
}

// scheduleFor returns a schedule that is right for the way in which these slots share blocks.
func (r *replay) scheduleFor(slots []driver.Block) []segment {
	b := r.backend
	b.scheduling.Lock()
	defer b.scheduling.Unlock()
	b.runs++
	for slot, s := range slots {
		switch blk, _ := s.(*block); {
		case blk == nil:
		case blk.seenIn != b.runs:
			blk.seenIn, blk.seenAs = b.runs, slot
		case r.storage[slot] != r.storage[blk.seenAs]:
			from, to := r.storage[slot], r.storage[blk.seenAs]
			for i := range r.storage {
				if r.storage[i] == from {
					r.storage[i] = to
				}
			}
			r.schedule = nil
		}
	}
	if r.schedule == nil {
		r.schedule = segments(byLevel(r.tasks, r.storage))
	}
	return r.schedule
}

// enqueue records a task straight into the open batch, and reports whether there was anything to do.
func (r *replay) enqueue(t *task, slots []driver.Block) bool {
	b, q := r.backend, r.backend.queue
	uses := b.accesses[:0]
	for j, slot := range t.step.Buffers {
		uses = append(uses, access{slots[slot].(*block), t.writes(j)})
	}
	b.accesses = uses
	if t.code == nil && uses[0].block == uses[1].block {
		return false
	}
	c := q.command(uses...)
	switch {
	case c == 0:
	case t.code == nil:
		dst, src := uses[0].block, uses[1].block
		b.dev.Copy(c, dst.buffer, dst.offset, src.buffer, src.offset, r.copied(t.step))
	default:
		batch := q.open
		table := batch.tables.words()[batch.tablesUsed:]
		for j, use := range uses {
			table[j] = use.block.address()
		}
		copy(table[len(uses):], t.step.Params)
		t.dispatch(b.dev, c, batch.tables.address()+8*uint64(batch.tablesUsed))
		batch.tablesUsed += t.words()
	}
	return c != 0
}

func (t *task) dispatch(dev *vk.Device, c vk.CommandBuffer, table uint64) {
	dev.Dispatch(c, t.code.pipeline, spirv.Push(table, t.step.Groups, t.step.Params), t.grid)
}
