package dlpack

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/axle/axle/internal/lazy"
)

// Counts says what is alive in the process.
type Counts struct {
	_ struct{}

	Arrays  int64 // not yet closed or collected
	Exports int64 // managed tensors whose deleter has not run
	Buffers int64 // pieces of memory behind those and behind tensors, whoever allocated them
	Bytes   int64 // in the buffers
}

var live struct{ arrays, exports, buffers, bytes atomic.Int64 }

// Live returns the present counts.
func Live() Counts {
	return Counts{Arrays: live.arrays.Load(), Exports: live.exports.Load(), Buffers: live.buffers.Load(), Bytes: live.bytes.Load()}
}

var logger atomic.Pointer[slog.Logger]

// SetLogger has each buffer's arrival and release logged at debug level. Nil, the default, logs nothing.
func SetLogger(l *slog.Logger) { logger.Store(l) }

// buffer is memory that arrays, exports and tensors share.
type buffer struct {
	device   Device
	start    uintptr
	size     int
	readOnly bool
	free     func() // may be nil
	users    atomic.Int64

	streams streams // on a GPU
	mirror  *mirror // of a tensor's memory on a GPU
}

// open counts a new buffer, which the first array on it then retains.
func (b *buffer) open(how string) *buffer {
	live.buffers.Add(1)
	live.bytes.Add(int64(b.size))
	inUse.Add(int64(b.size))
	b.log(how)
	return b
}

func (b *buffer) retain() { b.users.Add(1) }

func (b *buffer) release() {
	if b.users.Add(-1) == 0 {
		inUse.Add(-int64(b.size))
		b.afterQueuedWork(b.destroy)
	}
}

func (b *buffer) destroy() {
	if b.mirror != nil {
		b.mirror.close()
	}
	if b.free != nil {
		b.free()
		b.free = nil // a closed array must not keep the owner alive
	}
	b.log("release")
	live.bytes.Add(-int64(b.size))
	live.buffers.Add(-1)
}

func (b *buffer) log(event string) {
	if l := logger.Load(); l != nil && l.Enabled(context.Background(), slog.LevelDebug) {
		l.Debug("dlpack "+event, "address", fmt.Sprintf("%#x", b.start), "bytes", b.size, "device", b.device.String())
	}
}

// slack is how many bytes dropped arrays may hold, beyond as much again as the live ones.
const slack = 256 << 20

// inUse is the bytes of the buffers that have users. A collection cannot free those that only wait for queued work.
var inUse, collectAbove atomic.Int64

// pace runs the collector as foreign memory piles up, since it cannot see that memory and has no other reason to.
func pace() {
	if mark := collectAbove.Load(); inUse.Load() > mark+slack && collectAbove.CompareAndSwap(mark, 2*inUse.Load()) {
		lazy.Collect()
		collectAbove.Store(2 * inUse.Load())
	}
}
