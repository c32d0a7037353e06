package vulkan

import (
	"slices"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan/spirv"
	"github.com/axle/axle/internal/device/vulkan/vk"
)

// mostInGang is far below any device's limit on the depth of a grid.
const mostInGang = 256

// gang is independent runs of one segment, which share its launches: each run is one layer of their grids.
// A small launch takes a few microseconds however many groups it has, so a gang takes little longer than one run.
// The gangs of a batch are numbered, and run one after another.
type gang struct {
	segment   *segment
	size      int
	addresses []uint64 // for each run, those of segment.uses
}

// join adds a run of a segment of launches to the open batch: to the first gang that has room and is after
// all that it depends on, or else to a new one. The queue has been entered, with room for the segment's tables.
func (q *queue) join(s *segment, slots []device.Block) {
	first, batch := q.gangsBefore+1, q.open
	number := first
	for _, u := range s.uses {
		if blk, ok := slots[u.slot].(*block); ok {
			if number = max(number, blk.writtenBy+1); u.writes {
				number = max(number, blk.readBy+1)
			}
		}
	}
	for ; number-first < uint64(len(q.gangs)); number++ {
		if g := &q.gangs[number-first]; g.segment == s && g.size < s.replay.most && s.small() {
			break
		}
	}
	if n := len(q.gangs); number-first == uint64(n) {
		q.gangs = slices.Grow(q.gangs, 1)[:n+1]
		q.gangs[n] = gang{segment: s, addresses: q.gangs[n].addresses[:0]}
		batch.cost += s.cost
	} else {
		batch.cost += s.cost - s.overhead()
	}
	g := &q.gangs[number-first]
	g.add(slots, batch.serial)
	batch.tablesWanted += s.words
	for _, u := range s.uses {
		// Weights are marked once for a whole gang, since every core reads their blocks.
		if blk, ok := slots[u.slot].(*block); ok && u.writes {
			blk.writtenBy = number
		} else if ok && blk.readBy < number {
			blk.readBy = number
		}
	}
}

func (g *gang) add(slots []device.Block, serial uint64) {
	r := g.segment.replay
	for _, u := range g.segment.uses {
		if blk, ok := slots[u.slot].(*block); ok {
			blk.usedBy(serial)
			g.addresses = append(g.addresses, blk.address())
		} else {
			g.addresses = append(g.addresses, r.scratch+uint64(g.size*r.provided+r.offsets[u.slot]))
		}
	}
	g.size++
}

// flush puts the commands of the gangs so far into the open batch.
func (q *queue) flush() {
	for i := range q.gangs {
		g := &q.gangs[i]
		if rec := q.recordingOf(g, len(q.gangs) > 1); rec != nil {
			rec.enqueue(q, g)
		} else {
			q.launchInline(g, nil)
		}
		g.segment = nil
	}
	q.gangs, q.gangsBefore = q.gangs[:0], q.gangsBefore+uint64(len(q.gangs))
}

// launchInline records a gang straight into the open batch. See record for after.
func (q *queue) launchInline(g *gang, after func(c vk.CommandBuffer, task int)) {
	c, batch, words := q.inline(), q.open, g.size*g.segment.words
	if c == 0 {
		return
	}
	g.fill(batch.tables.words()[batch.tablesUsed:][:words], nil)
	g.record(q.dev, c, batch.tables.address()+8*uint64(batch.tablesUsed), after)
	batch.tablesUsed += words
	q.hazards.unknown = true
}

// fill writes the gang's tables: for each task, one for each run. If old is not nil, the tables are
// those of a gang like it with those addresses. Such memory is slow to write, and far slower to read.
func (g *gang) fill(tables, old []uint64) {
	s := g.segment
	for i := range s.tasks {
		t := &s.tasks[i]
		for run := range g.size {
			for j, use := range t.uses {
				if at := run*len(s.uses) + use; old == nil || old[at] != g.addresses[at] {
					tables[j] = g.addresses[at]
				}
			}
			if old == nil {
				copy(tables[len(t.uses):], t.step.Params)
			}
			tables = tables[t.words():]
		}
	}
}

// record writes the gang's launches, whose tables are at the given address.
// If after is not nil, they run one at a time and it is called after each.
func (g *gang) record(dev *vk.Device, c vk.CommandBuffer, tables uint64, after func(c vk.CommandBuffer, task int)) {
	s := g.segment
	dev.Barrier(c, anyWork, anyWork)
	for i := range s.tasks {
		t := &s.tasks[i]
		if i > 0 && (t.level != s.tasks[i-1].level || after != nil) {
			dev.Barrier(c, vk.Kernels, vk.Kernels)
		}
		dev.Dispatch(c, t.code.pipeline, spirv.Push(tables, t.step.Groups, t.step.Params), t.grid, g.size)
		if tables += 8 * uint64(g.size*t.words()); after != nil {
			after(c, i)
		}
	}
	if s.replay.toHost {
		dev.Barrier(c, vk.Kernels, vk.Host)
	}
}
