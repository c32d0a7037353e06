package vulkan

import (
	"context"
	"time"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/vulkan/vk"
)

// HasClock implements driver.Stopwatch.
func (b *backend) HasClock() bool { return b.dev.TimestampBits > 0 }

// Time implements driver.Stopwatch. One timestamp ends a task and starts the next, so each is charged for its barrier.
func (b *backend) Time(ctx context.Context, prepared driver.Replay, slots []driver.Block, done func([]driver.Span)) error {
	r, q := prepared.(*replay), b.queue
	spans := make([]driver.Span, r.steps)
	schedule := r.scheduleFor(slots)
	for i := range schedule {
		s := &schedule[i]
		if err := q.enter(ctx, s.words); err != nil {
			return err
		}
		stamps, err := b.dev.NewTimestamps(len(s.tasks) + 1)
		if err != nil {
			_ = q.leave() // it has nothing worse to say
			return b.noteLoss(err)
		}
		q.stamp(stamps, 0)
		ran := make([]bool, len(s.tasks))
		for j := range s.tasks {
			q.hazards.unknown = true
			ran[j] = r.enqueue(&s.tasks[j], slots)
			q.stamp(stamps, j+1)
		}
		q.open.cost += s.cost
		q.whenDone(q.open.serial, func() { b.readSpans(stamps, s.tasks, ran, spans) })
		if err := q.leave(); err != nil {
			return err
		}
	}
	q.afterAll(func() { done(spans) })
	return nil
}

func (q *queue) stamp(stamps vk.Timestamps, i int) {
	if c := q.inline(); c != 0 {
		q.dev.Stamp(c, stamps, i)
	}
}

// readSpans frees the timestamps round some tasks, having extended the spans of their steps. The queue is locked.
func (b *backend) readSpans(stamps vk.Timestamps, tasks []task, ran []bool, spans []driver.Span) {
	defer b.dev.FreeTimestamps(stamps)
	ticks := make([]uint64, len(tasks)+1)
	if b.queue.timeline.err() != nil || !b.dev.ReadTimestamps(stamps, ticks) {
		return
	}
	start := b.clock.at(b.dev, ticks[0])
	for i, t := range tasks {
		end := b.clock.at(b.dev, ticks[i+1])
		if span := &spans[t.index]; ran[i] {
			if *span == (driver.Span{}) {
				span.Start = start
			}
			span.End = end
		}
		start = end
	}
}

// clock turns readings of the device's counter, which wraps round, into times. It takes them in order.
type clock struct{ last, ticks uint64 }

func (c *clock) at(dev *vk.Device, reading uint64) time.Duration {
	if c.ticks > 0 {
		c.ticks += (reading - c.last) & tickMask(dev)
	}
	c.last, c.ticks = reading, max(c.ticks, 1<<10) // so that no time is zero
	return tickTime(dev, c.ticks)
}

func tickMask(dev *vk.Device) uint64 { return 1<<dev.TimestampBits - 1 }

func tickTime(dev *vk.Device, ticks uint64) time.Duration {
	return time.Duration(float64(ticks) * float64(dev.Properties.Limits.TimestampPeriod))
}
