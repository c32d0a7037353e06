package vulkan

import (
	"slices"

	"github.com/axle/axle/internal/device/vulkan/vk"
)

const (
	// largestRecorded is the largest launch batch that has recordings. A larger one amortises the cost of recording it.
	largestRecorded = 4
	// maxRecorded bounds the launches in all the recordings of a ring, once it has depth of them.
	// Further launch batches in flight are recorded afresh.
	maxRecorded = 2048
)

// recording is a reusable command buffer for a launch batch, like a CUDA graph, with the tables that it reads. One
// launch batch uses it at a time, and points it at its own blocks by rewriting the tables. It exists because a driver
// takes longer to record a small launch than the device takes to run it.
type recording struct {
	commands  vk.CommandBuffer
	timer     timer
	tables    *span
	addresses []uint64 // those in the tables
	serial    uint64   // of the last batch to use it
}

// ring is a ring buffer of the recordings for one size of launch batch. They are in order of use, so if any is idle,
// the next one is.
type ring struct {
	ran        bool
	recordings []*recording
	next       int
}

// recordingOf returns an idle recording for lb, or nil if lb is better recorded inline. Long launches among others are:
// the host has the time, and each command buffer costs the device a little.
func (q *queue) recordingOf(lb *launchBatch, amongOthers bool) *recording {
	s := lb.segment
	if lb.size > largestRecorded || amongOthers && s.long() {
		return nil
	}
	r := &s.rings[lb.size-1]
	if !r.ran {
		r.ran = true // most programs outside Jit run once
		return nil
	}
	n := len(r.recordings)
	if n > 1 && r.recordings[r.next].serial > q.retired {
		q.catchUp()
	}
	if n == 0 || r.recordings[r.next].serial > q.retired {
		if n >= depth && n*len(s.tasks) >= maxRecorded {
			return nil
		}
		rec, err := q.record(lb)
		if err != nil {
			// The batch needs no more memory, so only a lost device has to stop the run.
			_ = s.replay.backend.noteLoss(err)
			return nil
		}
		r.recordings = slices.Insert(r.recordings, r.next, rec)
		s.replay.recordings = append(s.replay.recordings, rec)
	}
	rec := r.recordings[r.next]
	r.next = (r.next + 1) % len(r.recordings)
	return rec
}

func (q *queue) record(lb *launchBatch) (_ *recording, err error) {
	rec := new(recording)
	if rec.tables, err = q.tables.alloc(8 * lb.size * lb.segment.words); err != nil {
		return nil, err
	}
	if rec.commands, err = q.dev.NewCommandBuffer(); err != nil {
		q.tables.free(rec.tables)
		return nil, err
	}
	if !lb.segment.replay.toHost { // timing such a copy would cost as much as making it
		rec.timer, err = q.timers.take()
	}
	if err == nil {
		err = q.dev.Begin(rec.commands, false)
	}
	if err == nil {
		q.timers.start(rec.commands, rec.timer)
		lb.record(q.dev, rec.commands, rec.tables.address(), nil)
		q.timers.stop(rec.commands, rec.timer)
		err = q.dev.End(rec.commands)
	}
	if err != nil {
		q.discard(rec)
		return nil, err
	}
	return rec, nil
}

// enqueue adds the recording to the open batch, to run lb.
func (rec *recording) enqueue(q *queue, lb *launchBatch) {
	if rec.addresses == nil || !slices.Equal(rec.addresses, lb.addresses) {
		lb.fill(rec.tables.words(), rec.addresses)
		rec.addresses = append(rec.addresses[:0], lb.addresses...)
	}
	q.endInline()
	q.open.add(rec.commands, rec.timer)
	rec.serial = q.open.serial
	q.hazards.unknown = true
}

// discard frees an idle recording. The queue is locked.
func (q *queue) discard(rec *recording) {
	q.dev.FreeCommandBuffer(rec.commands)
	q.timers.give(rec.timer)
	q.tables.free(rec.tables)
}
