package cuda

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/multicore"
)

// A caller that has the stream to itself calls the driver. The others leave their small runs and transfers in a round,
// which one goroutine, the flusher, gives to the driver:
//
//	one upload                  the callers' data, and the addresses of all the runs
//	for each launch batch:      see device.LaunchBatches; a transfer is a run of the copy kernel
//		one launch for each kernel, with a layer of the grid for each run
//	one fence                   for all the readers
//
// So a round costs about as many calls of the driver as one caller's work does.

const (
	roundBytes = 256 << 10 // of data and addresses

	largestBatchedWrite = 16 << 10
	mostBatchedReads    = 4096 // of one caller
	mostBatchedUses     = 1024
)

// launchBatch is runs of one segment.
type launchBatch struct {
	segment   *segment
	size      int          // runs
	addresses []cu.Pointer // for each run, those of segment.uses
}

// round is the work that callers have left for the flusher.
type round struct {
	active  atomic.Bool // there is a flusher; it is false only if all work has been given to the driver
	flusher sync.WaitGroup

	allocating sync.Mutex
	memory     atomic.Uint64 // the address to which each round is uploaded; zero until one is needed

	mu      multicore.Mutex
	batches device.LaunchBatches[launchBatch]
	data    []byte
	words   int    // of all the batches' addresses
	fence   *fence // not yet recorded; nil unless somebody reads

	// backend.launching guards the rest.
	spareBatches []launchBatch
	spareData    []byte
	reading      [2]*fence // of the last two reads or rounds of them, the older first
}

// Busy implements device.Queuer. Only work in the open round counts, since all that is before it in the stream.
func (b *backend) Busy(blk device.Block) bool { return b.round.batches.Holds(&blk.(*block).Marks) }

// tryLock takes b.launching, unless the caller's work had better join a round: because there is one, because another
// caller is in the driver, or because two reads are in flight, which keep the device busy while a round fills.
func (b *backend) tryLock() bool {
	r := &b.round
	if r.active.Load() || !b.launching.TryLock() {
		return false
	}
	if r.active.Load() || !r.reading[0].passed() {
		b.launching.Unlock()
		return false
	}
	return true
}

// lock takes b.launching, with all earlier work in the stream.
func (b *backend) lock() {
	b.launching.Lock()
	if b.round.active.Load() {
		b.launchRound()
	}
}

// flush puts all earlier work in the stream.
func (b *backend) flush() {
	if b.round.active.Load() {
		b.lock()
		b.launching.Unlock()
	}
}

// enter locks the open round, with room for so many more bytes. Unless it fails, the caller must leave.
func (b *backend) enter(bytes int) error {
	r := &b.round
	if err := b.allocRound(); err != nil {
		return err
	}
	for r.mu.Lock(); len(r.data)+8*r.words+bytes > roundBytes; r.mu.Lock() {
		r.mu.Unlock()
		b.flush()
	}
	return nil
}

func (b *backend) allocRound() error {
	r := &b.round
	if r.memory.Load() != 0 {
		return nil
	}
	r.allocating.Lock()
	defer r.allocating.Unlock()
	if r.memory.Load() != 0 {
		return nil
	}
	memory, err := b.Alloc(roundBytes)
	if err == nil {
		r.memory.Store(addressOf(memory))
	}
	return err
}

// leave unlocks the round, and starts a flusher if there is none.
func (b *backend) leave() error {
	r := &b.round
	if !r.active.Load() {
		r.active.Store(true)
		r.flusher.Go(b.flushRounds)
	}
	r.mu.Unlock()
	return b.err()
}

// add puts a run in the round, which has been entered. It returns the run's addresses, which the caller may change.
func (r *round) add(s *segment, slots []device.Block) []cu.Pointer {
	lb, added := r.batches.Place(s.uses.List, slots, func(lb *launchBatch) bool {
		return lb.segment == s && lb.size < device.MostBatchedRuns
	})
	if added {
		*lb = launchBatch{segment: s, addresses: lb.addresses[:0]}
	}
	before := len(lb.addresses)
	lb.addresses = s.addresses(lb.addresses, slots)
	lb.size++
	r.words += len(s.uses.List)
	return lb.addresses[before:]
}

// batchable reports whether runs of the segment may share their launches.
func (s *segment) batchable() bool {
	return !s.external() && !s.spills && !s.hasMaps && len(s.uses.List) <= mostBatchedUses && device.WorthBatching(len(s.tasks), s.cost)
}

func (b *backend) runInRound(s *segment, slots []device.Block) error {
	if err := b.enter(8 * len(s.uses.List)); err != nil {
		return err
	}
	b.round.add(s, slots)
	return b.leave()
}

// The slots of a copy.
const (
	copyTo = iota
	copyFrom
	copySlots
)

// writeInRound reports whether it could leave a write in the round.
func (b *backend) writeInRound(dst device.Block, offset int, data []byte) (bool, error) {
	if len(data) > largestBatchedWrite || offset%copyBytes != 0 {
		return false, nil
	}
	s, err := b.copySegment(len(data))
	if s == nil {
		return false, err
	}
	r, room := &b.round, ints.RoundUp(len(data), copyBytes)
	if err := b.enter(room + 8*copySlots); err != nil {
		return false, err
	}
	at := len(r.data)
	r.data = slices.Grow(r.data, room)[:at+room]
	if err := multicore.Copy(r.data[at:], data); err != nil {
		r.data = r.data[:at]
		r.mu.Unlock()
		return false, err
	}
	addresses := r.add(s, []device.Block{copyTo: dst, copyFrom: nil})
	addresses[copyTo] += uint64(offset)
	addresses[copyFrom] = r.memory.Load() + uint64(at)
	return true, b.leave()
}

// readInRound is download by way of the round.
func (b *backend) readInRound(c *chunk, reads []device.Read, segments []*segment) error {
	if err := b.enter(8 * copySlots * len(reads)); err != nil {
		return err
	}
	r, to := &b.round, cu.PinnedAddress(c.memory)
	for i, read := range reads {
		addresses := r.add(segments[i], []device.Block{copyTo: nil, copyFrom: read.Src})
		addresses[copyTo] = to
		addresses[copyFrom] += uint64(read.Offset)
		to += uint64(roomFor(read))
	}
	if r.fence == nil {
		r.fence = unrecordedFence(nil)
	}
	c.reads, c.inUse = reads, r.fence
	return b.leave()
}

// flushRounds is the flusher. It ends when it finds no work.
func (b *backend) flushRounds() {
	r := &b.round
	for active := true; active; {
		b.launching.Lock()
		older := r.reading[0]
		b.launching.Unlock()
		_ = b.wait(context.Background(), older) // the callers learn of a lost device themselves

		b.lock()
		r.mu.Lock()
		active = len(r.batches.List) > 0
		r.active.Store(active)
		r.mu.Unlock()
		b.launching.Unlock()
	}
}

// launchRound gives the open round to the driver. The caller holds b.launching.
// The round's callers have returned, so any failure loses the device.
func (b *backend) launchRound() {
	r, began := &b.round, time.Now()
	r.mu.Lock()
	batches, data, f := r.batches.Take(r.spareBatches), r.data, r.fence
	r.data, r.words, r.fence = r.spareData[:0], 0, nil
	r.mu.Unlock()

	memory := r.memory.Load()
	table := memory + uint64(len(data))
	for i := range batches {
		data = batches[i].appendTable(data)
	}
	for part := range slices.Chunk(data, smallTransfer) {
		b.check(b.stream.Upload(memory, part))
		memory += uint64(len(part))
	}
	for i := range batches {
		table = batches[i].launch(table)
		batches[i].segment = nil
	}
	if f != nil {
		b.record(f)
		r.noteRead(f)
	}
	r.spareBatches, r.spareData = batches, data
	if len(batches) > 0 {
		b.noteSubmit(began)
	}
}

func (r *round) noteRead(f *fence) { r.reading = [2]*fence{r.reading[1], f} }

// appendTable appends, for each of the segment's uses, its address in each run. A single run needs no table.
func (lb *launchBatch) appendTable(data []byte) []byte {
	if lb.size == 1 {
		return data
	}
	uses := len(lb.segment.uses.List)
	for use := range uses {
		for run := range lb.size {
			data = append(data, bytesOf(lb.addresses[run*uses+use:][:1])...)
		}
	}
	return data
}

// launch queues the runs, whose table is at the given address, and returns the address after that.
func (lb *launchBatch) launch(table cu.Pointer) cu.Pointer {
	s, b := lb.segment, lb.segment.backend
	if lb.size == 1 {
		b.check(s.start(lb.addresses))
		return table
	}
	for i := range s.tasks {
		t := &s.tasks[i]
		l := t.launch(b.wordsOf(t, func(use int) uint64 { return ptx.Indirect(table + uint64(8*use*lb.size)) }), b.early)
		l.Layers = lb.size
		if b.err() == nil {
			b.check(b.launch(&l))
		}
	}
	return table + uint64(8*len(lb.addresses))
}

// closeRound is called when no more work can come.
func (b *backend) closeRound() {
	b.round.flusher.Wait()
	if memory := b.round.memory.Load(); memory != 0 {
		b.check(b.stream.Free(memory))
	}
}
