package vulkan

import (
	"slices"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan/spirv"
	"github.com/axle/axle/internal/device/vulkan/vk"
)

// mostBatchedRuns is far below any device's limit on the depth of a grid.
const mostBatchedRuns = 256

// launchBatch is dynamic batching of kernel launches. It merges independent runs of one segment, typically from
// concurrent callers, into one dispatch for each kernel: each run is one layer of the grid (its z index), with its own
// table of addresses. A small dispatch takes a few microseconds however many groups it has, so a launch batch takes
// little longer than one run.
//
// It is not a batch, which is a whole queue submission. The launch batches of a submission are numbered, and run in
// that order.
type launchBatch struct {
	segment   *segment
	size      int      // runs
	addresses []uint64 // for each run, those of segment.uses
}

// addRun adds a run of a segment of launches to the open batch. The run goes in the first launch batch of that segment
// that has room and comes after everything it depends on, or else in a new one. The caller has entered the queue, with
// room for the segment's tables.
func (q *queue) addRun(s *segment, slots []device.Block) {
	first, batch := q.launchBatchesFlushed+1, q.open
	number := first
	for _, u := range s.uses {
		if blk, ok := slots[u.slot].(*block); ok {
			number = max(number, blk.writtenBy+1)
			if u.writes {
				number = max(number, blk.readBy+1)
			}
		}
	}
	for ; number-first < uint64(len(q.launchBatches)); number++ {
		lb := &q.launchBatches[number-first]
		if lb.segment == s && lb.size < s.replay.most && s.small() {
			break
		}
	}
	if n := len(q.launchBatches); number-first == uint64(n) {
		q.launchBatches = slices.Grow(q.launchBatches, 1)[:n+1]
		q.launchBatches[n] = launchBatch{segment: s, addresses: q.launchBatches[n].addresses[:0]}
		batch.cost += s.cost
	} else {
		batch.cost += s.cost - s.overhead()
	}
	lb := &q.launchBatches[number-first]
	lb.add(slots, batch.serial)
	batch.tablesWanted += s.words
	for _, u := range s.uses {
		// Every core reads the weights' blocks, so their marks are written only when they change.
		if blk, ok := slots[u.slot].(*block); ok && u.writes {
			blk.writtenBy = number
		} else if ok && blk.readBy < number {
			blk.readBy = number
		}
	}
}

func (lb *launchBatch) add(slots []device.Block, serial uint64) {
	r := lb.segment.replay
	for _, u := range lb.segment.uses {
		if blk, ok := slots[u.slot].(*block); ok {
			blk.usedBy(serial)
			lb.addresses = append(lb.addresses, blk.address())
		} else {
			lb.addresses = append(lb.addresses, r.scratch+uint64(lb.size*r.provided+r.offsets[u.slot]))
		}
	}
	lb.size++
}

// flush records the pending launch batches into the open batch.
func (q *queue) flush() {
	for i := range q.launchBatches {
		lb := &q.launchBatches[i]
		if rec := q.recordingOf(lb, len(q.launchBatches) > 1); rec != nil {
			rec.enqueue(q, lb)
		} else {
			q.launchInline(lb, nil)
		}
		lb.segment = nil
	}
	q.launchBatchesFlushed += uint64(len(q.launchBatches))
	q.launchBatches = q.launchBatches[:0]
}

// launchInline records a launch batch straight into the open batch. See record for after.
func (q *queue) launchInline(lb *launchBatch, after func(c vk.CommandBuffer, task int)) {
	c, batch, words := q.inline(), q.open, lb.size*lb.segment.words
	if c == 0 {
		return
	}
	lb.fill(batch.tables.words()[batch.tablesUsed:][:words], nil)
	lb.record(q.dev, c, batch.tables.address()+8*uint64(batch.tablesUsed), after)
	batch.tablesUsed += words
	q.hazards.unknown = true
}

// fill writes lb's tables: for each task, one for each run. If old is not nil, the tables already hold those addresses
// from an earlier launch batch of the same shape, and only the differences are written. Mapped device memory is slow to
// write, and far slower to read.
func (lb *launchBatch) fill(tables, old []uint64) {
	s := lb.segment
	for i := range s.tasks {
		t := &s.tasks[i]
		for run := range lb.size {
			for j, use := range t.uses {
				if at := run*len(s.uses) + use; old == nil || old[at] != lb.addresses[at] {
					tables[j] = lb.addresses[at]
				}
			}
			if old == nil {
				copy(tables[len(t.uses):], t.step.Params)
			}
			tables = tables[t.words():]
		}
	}
}

// record writes the launch batch's launches, whose tables are at the given address.
// If after is not nil, they run one at a time and it is called after each.
func (lb *launchBatch) record(
	dev *vk.Device, c vk.CommandBuffer, tables uint64, after func(c vk.CommandBuffer, task int),
) {
	s := lb.segment
	dev.Barrier(c, anyWork, anyWork)
	for i := range s.tasks {
		t := &s.tasks[i]
		if i > 0 && (t.level != s.tasks[i-1].level || after != nil) {
			dev.Barrier(c, vk.Kernels, vk.Kernels)
		}
		dev.Dispatch(c, t.code.pipeline, spirv.Push(tables, t.step.Groups, t.step.Params), t.grid, lb.size)
		tables += 8 * uint64(lb.size*t.words())
		if after != nil {
			after(c, i)
		}
	}
	if s.replay.toHost {
		dev.Barrier(c, vk.Kernels, vk.Host)
	}
}
