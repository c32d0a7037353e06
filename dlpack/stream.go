package dlpack

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/axle/axle/internal/device/cuda/interop"
	"github.com/axle/axle/internal/fault"
)

// Stream is a CUDA stream of a GPU's primary context: a cudaStream_t, or the number that Python's __dlpack__ takes.
// For arrays on other devices it is ignored.
//
// An array on a GPU is ready on one stream, which it shares with its views: work that is queued there sees its elements.
// [Array.UseOn] moves it to another. Its memory is given back only when each of those streams has finished the work that
// it had when the array's last user let go. So a stream must outlast the arrays that were used on it.
type Stream uintptr

// DefaultStream is CUDA's legacy default stream. So is Stream(1), which is DLPack's number for it.
const DefaultStream Stream = 0

func (s Stream) handle() (uintptr, error) {
	const legacy, perThread = 1, 2
	switch s {
	case legacy:
		return 0, nil
	case perThread:
		return 0, fault.New(fault.ErrUnsupported, "a goroutine has no per-thread default stream; use a stream of your own")
	case ^Stream(0):
		return 0, fault.New(fault.ErrUnsupported, "stream -1 asks for no ordering, which would let memory be reused too soon; name the stream")
	}
	return uintptr(s), nil
}

// streams are those on which a buffer has been used.
type streams struct {
	mu      sync.Mutex
	current uintptr
	used    []uintptr // it lacks current only if nothing is known to have been queued there
}

// note makes a stream the current one. The caller holds the lock, or is the buffer's only user.
func (s *streams) note(stream uintptr) {
	s.current = stream
	if !slices.Contains(s.used, stream) {
		s.used = append(s.used, stream)
	}
}

func (a *Array) onGPU() bool { return a.Device().Type == CUDA }

func (b *buffer) gpu() (*interop.GPU, error) { return interop.Open(int(b.device.ID)) }

// Stream returns the one on which the array is ready.
// For a wrapped array, or an imported one but for [ImportOn], that is at first the default stream.
func (a *Array) Stream() Stream {
	s := &a.orNothing().share.streams
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stream(s.current)
}

// UseOn makes a stream the array's own. The stream waits for the work that the previous one has now, and the host does not.
//
// Call it before you queue work on the array, or export it to a consumer on that stream.
// After wrapping memory that is being filled on some stream, call it with that one.
func (a *Array) UseOn(s Stream) error { return describe("UseOn", a.useOn(s)) }

func (a *Array) useOn(s Stream) error {
	if err := a.hold(); err != nil {
		return err
	}
	defer a.lease.Release()
	if !a.onGPU() {
		return nil
	}
	_, _, err := a.share.moveTo(s)
	return err
}

// moveTo makes a stream the current one of a buffer on a GPU, and returns what it takes to queue work there.
func (b *buffer) moveTo(s Stream) (gpu *interop.GPU, stream uintptr, err error) {
	if stream, err = s.handle(); err != nil {
		return nil, 0, err
	}
	if gpu, err = b.gpu(); err != nil {
		return nil, 0, err
	}
	own := &b.streams
	own.mu.Lock()
	defer own.mu.Unlock()
	// Readers need not wait for one another.
	if !b.readOnly || !slices.Contains(own.used, stream) {
		if err := gpu.Order(own.current, stream); err != nil {
			return nil, 0, err
		}
	}
	own.note(stream)
	return gpu, stream, nil
}

// noteConsumer records that another library may queue work on the current stream.
func (b *buffer) noteConsumer() {
	if b.device.Type == CUDA {
		b.streams.mu.Lock()
		defer b.streams.mu.Unlock()
		b.streams.note(b.streams.current)
	}
}

// Wait returns when the work that the array's stream has now is done, for a consumer that knows nothing of streams.
func (a *Array) Wait(ctx context.Context) error { return describe("Wait", a.wait(ctx)) }

func (a *Array) wait(ctx context.Context) error {
	if ctx == nil {
		return errors.New("the context is nil")
	}
	if err := a.hold(); err != nil {
		return err
	}
	defer a.lease.Release()
	if !a.onGPU() {
		return nil
	}
	gpu, err := a.share.gpu()
	if err != nil {
		return err
	}
	return gpu.Wait(ctx, uintptr(a.Stream()))
}

// afterQueuedWork calls f when no stream can still be using a buffer that has no users.
func (b *buffer) afterQueuedWork(f func()) {
	if len(b.streams.used) > 0 {
		if gpu, err := b.gpu(); err == nil { // without a driver nothing can have been queued
			gpu.After(f, b.streams.used...)
			return
		}
	}
	f()
}
