package cuda

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/multicore"
)

// Transfers pass through pinned memory. A large one goes by chunks, so that the host copies one while the device moves another.

const (
	smallTransfer = 64 << 10 // bytes; the driver puts an upload of up to this size in the stream itself
	chunkBytes    = 8 << 20
	ringChunks    = 3
	maxSmallReads = 128 // at a time

	// fewestGathered is the number of one caller's small reads from which a launch batch gathers them.
	fewestGathered = 8
)

// staging is the pinned memory, which is allocated when it is first needed.
type staging struct {
	up, down ring   // so that an upload need not wait for a download's results
	written  []byte // scratch for a small upload, under backend.launching

	readers chan struct{} // a semaphore for small downloads
	mu      multicore.Mutex
	small   [][]byte // free buffers for them
}

// ring is chunks that one transfer at a time takes in turn.
type ring struct {
	lock   chan struct{} // a mutex whose wait can be cancelled
	chunks [ringChunks]chunk
	next   int
}

type chunk struct {
	memory []byte
	inUse  *fence        // until the stream passes this
	reads  []device.Read // whose bytes it then holds, one after another
}

// roomFor is the bytes of a chunk that a read takes, so that the next is aligned for the copy kernel.
func roomFor(r device.Read) int { return ints.RoundUp(len(r.Dst), copyBytes) }

func (s *staging) init() {
	s.up.lock, s.down.lock, s.readers = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, maxSmallReads)
}

// trimStaging frees the pinned memory that no caller is using.
func (b *backend) trimStaging() {
	s := &b.staging
	s.mu.Lock()
	unused := s.small
	s.small = nil
	s.mu.Unlock()
	for _, r := range []*ring{&s.up, &s.down} {
		select {
		case r.lock <- struct{}{}:
			for _, c := range r.chunks {
				if c.memory != nil {
					unused = append(unused, c.memory)
				}
			}
			r.chunks = [ringChunks]chunk{}
			<-r.lock
		default:
		}
	}
	b.flush()
	b.check(b.stream.Synchronize()) // copies may still be queued
	for _, memory := range unused {
		b.check(b.stream.FreePinned(memory))
	}
}

func (b *backend) allocPinned(bytes int) ([]byte, error) {
	memory, err := b.stream.AllocPinned(bytes)
	if errors.Is(err, fault.ErrOutOfMemory) {
		return nil, fault.New(fault.ErrOutOfMemory, "the host cannot pin %d bytes for a transfer (%s)", bytes, err.Error())
	}
	return memory, b.fail(err)
}

// nextChunk returns the ring's next, once the device is done with it and its reads have been delivered.
func (b *backend) nextChunk(ctx context.Context, r *ring) (c *chunk, err error) {
	c, r.next = &r.chunks[r.next], (r.next+1)%ringChunks
	if c.memory == nil {
		c.memory, err = b.allocPinned(chunkBytes)
		return c, err
	}
	return c, b.deliver(ctx, c)
}

// Write copies data in Go, not in the driver, because it may be a mapped file whose pages fault.
func (b *backend) Write(dst device.Block, offset int, data []byte) error {
	if len(data) == 0 {
		return b.err()
	}
	if len(data) <= smallTransfer {
		return b.writeSmall(dst, offset, data)
	}

	b.flush()
	to := addressOf(dst) + uint64(offset)
	r := &b.staging.up
	r.lock <- struct{}{}
	defer func() { <-r.lock }()
	for part := range slices.Chunk(data, chunkBytes) {
		c, err := b.nextChunk(context.Background(), r)
		if err == nil {
			err = multicore.CopyInParallel(c.memory, part)
		}
		if err != nil {
			return err
		}
		b.check(b.stream.Upload(to, c.memory[:len(part)]))
		if c.inUse, err = b.newFence(nil); err != nil {
			return err
		}
		to += uint64(len(part))
	}
	return nil
}

func (b *backend) writeSmall(dst device.Block, offset int, data []byte) error {
	if !b.tryLock() {
		if left, err := b.writeInRound(dst, offset, data); left || err != nil {
			return err
		}
		b.lock()
	}
	defer b.launching.Unlock()
	own := slices.Grow(b.staging.written[:0], len(data))[:len(data)]
	b.staging.written = own
	if err := multicore.Copy(own, data); err != nil {
		return err
	}
	return b.fail(b.stream.Upload(addressOf(dst)+uint64(offset), own))
}

func (b *backend) Read(ctx context.Context, reads []device.Read) error {
	total := 0
	for _, r := range reads {
		total += roomFor(r)
	}
	if total <= smallTransfer {
		return b.readSmall(ctx, reads)
	}

	b.flush()
	r := &b.staging.down
	select {
	case r.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() {
		for i := range r.chunks {
			r.chunks[i].reads = nil // after a failure, the next transfer must not deliver them
		}
		<-r.lock
	}()
	for _, batch := range inChunks(reads) {
		c, err := b.nextChunk(ctx, r)
		if err == nil {
			err = b.download(c, batch)
		}
		if err != nil {
			return err
		}
	}
	for i := range ringChunks {
		if err := b.deliver(ctx, &r.chunks[(r.next+i)%ringChunks]); err != nil {
			return err
		}
	}
	return nil
}

// inChunks cuts and groups reads so that each batch fits in a chunk.
func inChunks(reads []device.Read) (batches [][]device.Read) {
	room := 0
	for _, r := range reads {
		for len(r.Dst) > 0 {
			if room == 0 {
				batches, room = append(batches, nil), chunkBytes
			}
			n, last := min(room, len(r.Dst)), len(batches)-1
			batches[last] = append(batches[last], device.Read{Src: r.Src, Offset: r.Offset, Dst: r.Dst[:n]})
			r.Offset, r.Dst, room = r.Offset+n, r.Dst[n:], room-ints.RoundUp(n, copyBytes)
		}
	}
	return batches
}

// readSmall takes a buffer of its own, so that concurrent callers wait only for the device.
func (b *backend) readSmall(ctx context.Context, reads []device.Read) (err error) {
	s := &b.staging
	select {
	case s.readers <- struct{}{}:
		defer func() { <-s.readers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var c chunk
	s.mu.Lock()
	if last := len(s.small) - 1; last >= 0 {
		c.memory, s.small = s.small[last], s.small[:last]
	}
	s.mu.Unlock()
	if c.memory == nil {
		if c.memory, err = b.allocPinned(smallTransfer); err != nil {
			return err
		}
	}
	defer func() {
		if !c.inUse.passed() {
			b.flush() // the caller has given up, and its copies must come before those of the memory's next user
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.small = append(s.small, c.memory)
	}()
	if err := b.downloadSmall(&c, reads); err != nil {
		return err
	}
	return b.deliver(ctx, &c)
}

// downloadSmall is download by the copy kernel, which writes to the pinned memory itself. The driver's copy engine would take
// some microseconds longer to start on each read.
func (b *backend) downloadSmall(c *chunk, reads []device.Read) error {
	segments, err := b.copySegments(reads)
	if err != nil {
		return err
	}
	if many := len(reads) >= fewestGathered; many || !b.tryLock() {
		if segments != nil {
			err := b.readInRound(c, reads, segments)
			if many {
				b.flush() // rather than wait for the flusher to start
			}
			return err
		}
		b.lock()
	}
	defer b.launching.Unlock()
	defer func() { b.round.noteRead(c.inUse) }()
	if segments == nil {
		return b.download(c, reads)
	}
	to := cu.PinnedAddress(c.memory)
	for i, r := range reads {
		b.addresses = append(b.addresses[:0], to, addressOf(r.Src)+uint64(r.Offset))
		b.check(segments[i].start(b.addresses))
		to += uint64(roomFor(r))
	}
	c.reads = reads
	c.inUse, err = b.newFence(nil)
	return err
}

// copySegments returns the segment for each read, or nil if the copy kernel cannot do them all.
func (b *backend) copySegments(reads []device.Read) (segments []*segment, err error) {
	if len(reads) > mostBatchedReads {
		return nil, nil
	}
	for _, r := range reads {
		if r.Offset%copyBytes != 0 || len(r.Dst) == 0 {
			return nil, nil
		}
		s, err := b.copySegment(len(r.Dst))
		if errors.Is(err, fault.ErrOutOfMemory) { // for the kernel's code; a full device must still give its results
			return nil, nil
		}
		if s == nil {
			return nil, err
		}
		segments = append(segments, s)
	}
	return segments, nil
}

// download queues the copies of some reads into a chunk.
func (b *backend) download(c *chunk, reads []device.Read) (err error) {
	free := c.memory
	for _, r := range reads {
		if n := len(r.Dst); n > 0 {
			b.check(b.stream.Download(free[:n], addressOf(r.Src)+uint64(r.Offset)))
			free = free[roomFor(r):]
		}
	}
	c.reads = reads
	c.inUse, err = b.newFence(nil)
	return err
}

// deliver waits until the device is done with a chunk, and copies out any reads that it holds.
func (b *backend) deliver(ctx context.Context, c *chunk) error {
	if err := b.wait(ctx, c.inUse); err != nil {
		return err
	}
	from := c.memory
	for _, r := range c.reads {
		if err := multicore.CopyInParallel(r.Dst, from[:len(r.Dst)]); err != nil {
			return err
		}
		from = from[roomFor(r):]
	}
	c.inUse, c.reads = nil, nil
	return nil
}
