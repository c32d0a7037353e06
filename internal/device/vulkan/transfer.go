package vulkan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/multicore"
)

const (
	// chunkBytes is the most that one copy stages. The host fills or empties one chunk while the device moves another.
	chunkBytes = 8 << 20
	// stagingBytes bounds all the chunks in use.
	stagingBytes = 8 * chunkBytes
)

// tryStage takes staging memory, or returns nil if too much is in use.
func (b *backend) tryStage(size int) (*span, error) {
	size = aligned(size)
	if b.staged.Add(int64(size)) > stagingBytes {
		b.staged.Add(-int64(size))
		return nil, nil
	}
	s, err := b.staging.alloc(size)
	if err != nil {
		b.staged.Add(-int64(size))
	}
	return s, b.noteLoss(err)
}

// stage takes staging memory, waiting for room. The caller holds none, or all callers might wait for each other.
func (b *backend) stage(ctx context.Context, size int) (*span, error) {
	for {
		if s, err := b.tryStage(size); s != nil || err != nil {
			return s, err
		}
		q := b.queue
		q.mu.Lock()
		oldest, idle := q.retired+1, q.last() == q.retired
		q.mu.Unlock()
		if idle {
			time.Sleep(100 * time.Microsecond) // other goroutines are copying into or out of it
			oldest--
		}
		if err := cmp.Or(q.wait(ctx, oldest), ctx.Err()); err != nil {
			return nil, err
		}
	}
}

func (b *backend) unstage(s *span) {
	size := s.size
	b.staging.free(s)
	b.staged.Add(-int64(size))
}

// Write implements device.Backend. It goes straight to a block that is mapped and idle.
// Otherwise it is staged, and a small write then waits in the open batch.
func (b *backend) Write(dst device.Block, offset int, data []byte) error {
	blk, q, ctx := dst.(*block), b.queue, context.Background()
	if blk.buffer.Mapped != nil && !b.Busy(blk) {
		return cmp.Or(multicore.CopyInParallel(blk.bytes()[offset:], data), q.timeline.err())
	}
	for chunk := range slices.Chunk(data, chunkBytes) {
		staged, err := b.stage(ctx, len(chunk))
		if err != nil {
			return err
		}
		if err = multicore.CopyInParallel(staged.bytes(), chunk); err == nil {
			err = q.enter(ctx, 0)
		}
		if err != nil {
			b.unstage(staged)
			return err
		}
		if c := q.command(access{block: blk, writes: true}); c != 0 {
			b.dev.Copy(c, blk.buffer, blk.offset+offset, staged.buffer, staged.offset, len(chunk))
		}
		q.open.staged += staged.size
		q.whenDone(q.open.serial, func() { b.unstage(staged) })
		if err := q.leave(); err != nil {
			return err
		}
		offset += len(chunk)
	}
	return nil
}

// window is as many reads, or parts of them, as fill a chunk.
type window struct {
	reads  []device.Read
	size   int // of the reads, each aligned
	staged *span
	serial uint64
}

func windows(reads []device.Read) (list []window) {
	for _, r := range reads {
		for part := range slices.Chunk(r.Dst, chunkBytes) {
			if len(list) == 0 || list[len(list)-1].size+len(part) > chunkBytes {
				list = append(list, window{})
			}
			w := &list[len(list)-1]
			w.reads = append(w.reads, device.Read{Src: r.Src, Offset: r.Offset, Dst: part})
			w.size += aligned(len(part))
			r.Offset += len(part)
		}
	}
	return list
}

// Read implements device.Backend.
func (b *backend) Read(ctx context.Context, reads []device.Read) error {
	var (
		tried bool
		err   error
	)
	if b.mirrorable(reads) {
		tried, err = b.readMirrors(ctx, reads)
	}
	if !tried {
		err = b.read(ctx, windows(reads))
	}
	if err != nil {
		return err
	}
	return b.instance.Complaints()
}

// read pipelines a download: the device copies a few windows to staging memory ahead of the one that the host is
// copying out.
func (b *backend) read(ctx context.Context, list []window) (err error) {
	const ahead = 3
	emptied, requested := 0, 0
	defer func() {
		for _, w := range list[emptied:] {
			if w.staged != nil {
				b.queue.afterBatch(w.serial, func() { b.unstage(w.staged) })
			}
		}
	}()
	for ; emptied < len(list); emptied++ {
		for ; requested < min(emptied+ahead, len(list)); requested++ {
			w := &list[requested]
			if requested == emptied {
				w.staged, err = b.stage(ctx, w.size)
			} else if w.staged, err = b.tryStage(w.size); w.staged == nil && err == nil {
				break
			}
			if err != nil {
				return err
			}
			if err := b.request(ctx, w); err != nil {
				return err
			}
		}
		w := &list[emptied]
		if err := b.queue.sleep(ctx, w.serial); err != nil {
			return err
		}
		at := 0
		for _, r := range w.reads {
			if err := multicore.CopyInParallel(r.Dst, w.staged.bytes()[at:][:len(r.Dst)]); err != nil {
				return err
			}
			at += aligned(len(r.Dst))
		}
		b.unstage(w.staged)
	}
	return nil
}

// request queues the copies into a window's staging memory.
func (b *backend) request(ctx context.Context, w *window) error {
	q := b.queue
	if err := q.enter(ctx, 0); err != nil {
		return err
	}
	at := w.staged.offset
	for _, r := range w.reads {
		blk := r.Src.(*block)
		blk.usedBy(q.open.serial)
		q.open.reads = append(q.open.reads, stagedRead{
			from: blk, fromOffset: r.Offset, to: w.staged.buffer, toOffset: at, size: len(r.Dst),
		})
		at += aligned(len(r.Dst))
	}
	w.serial = q.demand(q.open.serial)
	q.open.staged += w.size
	return q.leave()
}

// stagedRead is a copy to staging memory.
type stagedRead struct {
	from           *block
	fromOffset     int
	to             *vk.Buffer
	toOffset, size int
}

// recordReads ends the open batch with its reads, which then need one barrier between them all.
// Nothing that joined the batch after a read can have changed its block, since the reader has not yet returned.
func (q *queue) recordReads() {
	b := q.open
	var c vk.CommandBuffer
	for _, r := range b.reads {
		c = q.command(access{block: r.from})
		if c != 0 {
			q.dev.Copy(c, r.to, r.toOffset, r.from.buffer, r.from.offset+r.fromOffset, r.size)
		}
	}
	if c != 0 {
		q.dev.Barrier(c, vk.Copies, vk.Host)
	}
	clear(b.reads)
	b.reads = b.reads[:0]
}
