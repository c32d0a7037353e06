package vulkan

import (
	"time"

	"github.com/axle/axle/internal/device/vulkan/vk"
)

// batch is the work of one queue submission.
type batch struct {
	serial       uint64
	cost         time.Duration
	staged       int // bytes
	tablesWanted int // words, if all its launch batches are recorded into it

	commands []vk.CommandBuffer // to submit, in order: its own buffers, and reusable recordings
	timers   []timer            // those of commands
	own      []ownBuffer
	ownUsed  int
	inline   vk.CommandBuffer // the buffer in own that is being recorded, or zero

	tables     *span
	tablesUsed int // words

	reads []stagedRead
	after []func() // to call once it is done, with the queue locked
}

type ownBuffer struct {
	commands vk.CommandBuffer
	timer    timer
}

func (b *batch) add(c vk.CommandBuffer, t timer) {
	b.commands = append(b.commands, c)
	if t != (timer{}) {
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
		q.timeline.fail(err)
		if err != nil {
			return 0
		}
		t, err := q.timers.take()
		q.timeline.fail(err)
		if err != nil {
			return 0
		}
		b.own = append(b.own, ownBuffer{commands: c, timer: t})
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
