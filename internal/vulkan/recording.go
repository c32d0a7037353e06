package vulkan

import (
	"slices"

	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/vulkan/vk"
)

const (
	// minRecorded is the fewest launches that are worth a command buffer of their own.
	// A driver takes about as long to record a small launch as the device takes to run it.
	minRecorded = 2
	// maxRecorded bounds the launches in all the recordings of a segment, once it has depth of them.
	// Further runs in flight are recorded afresh.
	maxRecorded = 2048
)

// recording is a command buffer that launches a segment, with the tables that it reads.
// One run has it at a time, and points it at that run's blocks by rewriting the tables.
type recording struct {
	commands vk.CommandBuffer
	tables   *span
	shadow   []uint64 // the addresses in the tables, which are slow to write and far slower to read
	serial   uint64   // of the last batch to use it
}

// recordingOf returns an idle recording of s, or nil if s is better recorded into the batch.
// The queue has been entered.
func (r *replay) recordingOf(s *segment) *recording {
	if !s.ran || len(s.tasks) < minRecorded || s.tasks[0].code == nil {
		s.ran = true // most programs outside Jit run once
		return nil
	}
	// The recordings are a ring in order of use, so if any is idle, the next is.
	if n := len(s.recordings); n > 0 && s.recordings[s.next].serial <= r.backend.queue.timeline.done.Load() {
		rec := s.recordings[s.next]
		s.next = (s.next + 1) % n
		return rec
	}
	if n := len(s.recordings); n >= depth && n*len(s.tasks) >= maxRecorded {
		return nil
	}
	rec, err := r.backend.record(s)
	if err != nil {
		// The batch needs no more memory, so only a lost device has to stop the run.
		_ = r.backend.noteLoss(err)
		return nil
	}
	s.recordings, r.recordings = slices.Insert(s.recordings, s.next, rec), append(r.recordings, rec)
	s.next = (s.next + 1) % len(s.recordings)
	return rec
}

func (b *backend) record(s *segment) (*recording, error) {
	tables, err := b.tables.alloc(8 * s.words)
	if err != nil {
		return nil, err
	}
	c, err := b.dev.NewCommandBuffer()
	if err != nil {
		b.tables.free(tables)
		return nil, err
	}
	rec := &recording{commands: c, tables: tables, shadow: make([]uint64, s.words)}
	if err = b.dev.Begin(c, false); err == nil {
		rec.write(b.dev, s)
		err = b.dev.End(c)
	}
	if err != nil {
		b.discard(rec)
		return nil, err
	}
	return rec, nil
}

// write records the launches, and the part of the tables that never changes.
func (rec *recording) write(dev *vk.Device, s *segment) {
	dev.Barrier(rec.commands, anyWork, anyWork)
	table, at := rec.tables.words(), 0
	for i := range s.tasks {
		t := &s.tasks[i]
		if i > 0 && t.level != s.tasks[i-1].level {
			dev.Barrier(rec.commands, vk.Kernels, vk.Kernels)
		}
		copy(table[at+len(t.step.Buffers):], t.step.Params)
		t.dispatch(dev, rec.commands, rec.tables.address()+8*uint64(at))
		at += t.words()
	}
}

// enqueue adds the recording to the open batch, to run on the given slots.
func (rec *recording) enqueue(q *queue, s *segment, slots []driver.Block) {
	rec.serial = q.open.serial
	table, at := rec.tables.words(), 0
	for i := range s.tasks {
		t := &s.tasks[i]
		for j, slot := range t.step.Buffers {
			blk := slots[slot].(*block)
			blk.serial = rec.serial
			if address := blk.address(); rec.shadow[at+j] != address {
				rec.shadow[at+j], table[at+j] = address, address
			}
		}
		at += t.words()
	}
	q.endInline()
	q.open.commands = append(q.open.commands, rec.commands)
	q.hazards.unknown = true
}

// discard frees an idle recording. The queue is locked.
func (b *backend) discard(rec *recording) {
	b.dev.FreeCommandBuffer(rec.commands)
	b.tables.free(rec.tables)
}
