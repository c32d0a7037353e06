package vulkan

import (
	"context"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
)

// A small block is read through its mirror: a host-visible copy that the block keeps, and that a kernel fills. Unlike a
// copy command, that launch can be recorded once, and the reads of many goroutines share one launch batch.

const (
	largestMirror = 256 << 10
	mirrorBytes   = 32 << 20 // in all
	mirrorSizes   = 64       // each has a replay

	// readsBeforeMirrors is how many small reads it takes to repay compiling the kernel.
	readsBeforeMirrors = 16
)

type mirrors struct {
	reads atomic.Int64 // small ones, until there is code
	code  atomic.Pointer[code]

	// These are guarded by the queue's lock.
	bytes   int
	replays map[int]*replay // by size
}

// mirrorKernel copies its second array to its first, a unit of alignment to each group.
func mirrorKernel() *kernel.Kernel {
	const lanes = alignment / 4
	b := kernel.NewBuilder("mirror", lanes)
	dst, src := b.Declare(kernel.Mem{Type: dtype.Uint32}), b.Declare(kernel.Mem{Type: dtype.Uint32})
	i := b.Op(kernel.Add, b.Op(kernel.Mul, b.Group(), b.Int(dtype.Int32, lanes)), b.Lane())
	b.Store(dst, i, kernel.None, b.Load(src, i, kernel.None))
	return b.Finish()
}

// mirrorable reports whether reads are better made through mirrors. Each size of block needs its own launch batch.
func (b *backend) mirrorable(reads []device.Read) bool {
	const mostSizes, mostReads = 4, 1024
	sizes, size := 0, 0
	for _, r := range reads {
		blk := r.Src.(*block)
		if blk.size > largestMirror {
			return false
		}
		if blk.size != size {
			sizes, size = sizes+1, blk.size
		}
	}
	if sizes > mostSizes || len(reads) > mostReads {
		return false
	}
	m := &b.mirrors
	if m.code.Load() == nil && m.reads.Add(1) == readsBeforeMirrors {
		if c, err := b.Compile(mirrorKernel()); err == nil { // on failure, reads go on using copies
			m.code.Store(c.(*code))
		}
	}
	return m.code.Load() != nil
}

// readMirrors is Read for mirrorable reads. It does nothing if there is no room for their mirrors.
func (b *backend) readMirrors(ctx context.Context, reads []device.Read) (tried bool, err error) {
	q := b.queue
	if err := q.enter(ctx, 2*len(reads)); err != nil {
		return true, err
	}
	for _, r := range reads {
		if !b.giveMirror(r.Src.(*block)) {
			err := q.leave()
			return err != nil, err
		}
	}
	for _, r := range reads {
		blk := r.Src.(*block)
		q.addRun(&b.mirrors.replays[blk.size].schedule.Load().segments[0], []device.Block{blk.mirror, blk})
	}
	serial := q.demand(q.open.serial)
	if err := q.leave(); err != nil {
		return true, err
	}
	if err := q.sleep(ctx, serial); err != nil {
		return true, err
	}
	// Another reader's kernel may be writing the mirror, but only what it holds already.
	for _, r := range reads {
		copy(r.Dst, r.Src.(*block).mirror.bytes()[r.Offset:])
	}
	return true, nil
}

// giveMirror makes sure that blk has a mirror and its size a replay, and reports whether it could. The queue is locked.
func (b *backend) giveMirror(blk *block) bool {
	m := &b.mirrors
	if blk.mirror != nil {
		return true
	}
	if m.replays[blk.size] == nil && len(m.replays) < mirrorSizes {
		step := &plan.Step{Groups: blk.size / alignment, Buffers: []int{0, 1}}
		tasks := task{step: step, code: m.code.Load(), cost: b.speed.Cost(2*blk.size, 0)}.slice(b.speed)
		m.replays[blk.size] = b.newReplay(tasks, []int{blk.size, blk.size})
		m.replays[blk.size].toHost = true
	}
	if m.replays[blk.size] == nil || m.bytes+blk.size > mirrorBytes {
		return false
	}
	s, err := b.staging.alloc(blk.size)
	if b.noteLoss(err) != nil {
		return false
	}
	blk.mirror, m.bytes = &block{span: s}, m.bytes+blk.size
	return true
}

// freeMirror frees the mirror of a block that the device has finished with. The queue is locked.
func (b *backend) freeMirror(blk *block) {
	if blk.mirror != nil {
		b.mirrors.bytes -= blk.size
		b.staging.free(blk.mirror.span)
	}
}

func (m *mirrors) release() {
	for _, r := range m.replays {
		r.Release()
	}
	if c := m.code.Load(); c != nil {
		c.Release()
	}
}
