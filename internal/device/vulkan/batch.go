package vulkan

import (
	"time"

	"github.com/axle/axle/internal/device/vulkan/vk"
)

// batch is the work of one submission.
type batch struct {
	serial       uint64
	cost         time.Duration
	staged       int // bytes
	tablesWanted int // words, if all its gangs are recorded into it

	commands []vk.CommandBuffer // what to submit: buffers of its own, and recordings between them
	timers   []timer            // theirs
	own      []ownBuffer
	ownUsed  int
	inline   vk.CommandBuffer // the one of its own that is being recorded, or zero

	tables     *span
	tablesUsed int // words

	reads []readBack
	after []func() // to call once it is done, with the queue locked
}

type ownBuffer struct {
	commands vk.CommandBuffer
	timer    timer
}

func (b *batch) add(c vk.CommandBuffer, t timer) {
	if b.commands = append(b.commands, c); t != (timer{}) {
		b.timers = append(b.timers, t)
	}
}

// inline returns a command buffer that is recording at the end of the open batch, or zero if the device is lost.
func (q *queue) inline() vk.CommandBuffer {
	b := q.open
	if b.inline != 0 || q.timeline.err() != nil {
		return b.inline
	}
	if b.ownUsed == len(b.own) {
		c, err := q.dev.NewCommandBuffer()
		if q.timeline.fail(err); err != nil {
			return 0
		}
		t, err := q.timers.take()
		if q.timeline.fail(err); err != nil {
			return 0
		}
		b.own = append(b.own, ownBuffer{c, t})
	}
	own := b.own[b.ownUsed]
	if err := q.dev.Begin(own.commands, true); err != nil {
		q.timeline.fail(err)
		return 0
	}
	q.timers.start(own.commands, own.timer)
	b.add(own.commands, own.timer)
	b.inline, b.ownUsed = own.commands, b.ownUsed+1
	return b.inline
}

func (q *queue) endInline() {
	if b := q.open; b.inline != 0 {
		q.timers.stop(b.inline, b.own[b.ownUsed-1].timer)
		q.timeline.fail(q.dev.End(b.inline))
		b.inline = 0
	}
}

func (b *batch) finish() {
	for _, f := range b.after {
		f()
	}
	clear(b.after)
	b.after = b.after[:0]
}
