package device

import (
	"context"
	"errors"
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// Place is where shared memory is: CUDA's ordinal of a GPU, or one of the constants.
type Place int

// The places that are no GPU.
const (
	OnHost  Place = -1
	Nowhere Place = -2 // the device shares nothing
)

// Loan is memory that one library lets another read.
type Loan struct {
	Address uintptr

	// Stream is a CUstream, whose later work may read the memory. Zero is the legacy default stream.
	// On the host the memory is ready at once.
	Stream uintptr

	// Return is called once, when all of the borrower's work on the memory is done.
	Return func()
}

// SharedAlignment is what a Sharer asks of a Loan's address.
const SharedAlignment = 64

// Sharer is a Device that works asynchronously, and whose buffers other libraries can read in place.
// Where ok is false it has no way to share that memory, and has done nothing.
type Sharer interface {
	Place() Place

	// Stream is the one whose Loans cost Borrow least. It lasts as long as the device.
	Stream() uintptr

	// Lend makes a stream wait for the work that fills b; on the host, the caller waits. The memory stays valid and
	// unchanged until it is returned, even if b is freed or the device closed before that.
	Lend(ctx context.Context, b Buffer, stream uintptr) (l Loan, ok bool, err error)

	// Borrow makes a buffer of a Loan, which it takes over only if ok is true. The buffer is never written to or pooled.
	Borrow(dt dtype.T, shape []int, l Loan) (b Buffer, ok bool, err error)
}

// SharingBackend is a Backend on a GPU that other libraries use too. Its Device is a Sharer.
type SharingBackend interface {
	Place() Place
	Stream() uintptr

	Address(b Block) uintptr

	// Foreign makes a Block of other memory. The Block is never freed.
	Foreign(address uintptr) Block

	// Precede makes a stream's later work wait for all work given so far. Follow does the opposite.
	Precede(stream uintptr) error
	Follow(stream uintptr) error

	// After calls f, now or on another goroutine, when all work given so far is done. Follow has succeeded before.
	After(f func())

	// Settle waits for the loans on the GPU that only queued work holds up, and reports whether there were any.
	Settle() bool
}

// sharer is a planned device on a SharingBackend.
type sharer struct {
	*planned
	sharing   SharingBackend
	returning sync.Map // the keys are channels, each closed when a freed buffer's loan has been returned
}

func (d *sharer) Place() Place    { return d.sharing.Place() }
func (d *sharer) Stream() uintptr { return d.sharing.Stream() }

func (d *sharer) Lend(_ context.Context, buf Buffer, stream uintptr) (Loan, bool, error) {
	b := buf.(*buffer)
	l := Loan{Stream: stream}
	if b.bytes > 0 {
		if err := d.sharing.Precede(stream); err != nil {
			return Loan{}, false, err
		}
		l.Address = d.sharing.Address(b.block)
	}
	l.Return = d.export(b)
	return l, true, nil
}

func (d *sharer) Borrow(dt dtype.T, shape []int, l Loan) (Buffer, bool, error) {
	size := graph.Size(shape)
	if size == 0 || l.Address%SharedAlignment != 0 || d.pool.padding > 0 { // foreign memory has no guard
		return nil, false, nil
	}
	if err := d.sharing.Follow(l.Stream); err != nil {
		return nil, false, err
	}
	// The lender may hand the memory to another stream at once, so it gets it back only when queued work is done.
	return d.pool.adopt(d.sharing.Foreign(l.Address), dt.Bytes(size), func() {
		returned := make(chan struct{})
		d.returning.Store(returned, nil)
		d.sharing.After(func() {
			l.Return()
			d.returning.Delete(returned)
			close(returned)
		})
	}), true, nil
}

// Close returns all that the device has borrowed, but for what it has lent on.
func (d *sharer) Close() error {
	err := d.planned.Close()
	for returned := range d.returning.Range {
		<-returned.(chan struct{})
	}
	return err
}

// awaitLoans reports whether an allocation that has failed is worth another try, because loans have since come back.
func (d *planned) awaitLoans(failure error) bool {
	sharing, ok := d.backend.(SharingBackend)
	return ok && errors.Is(failure, fault.ErrOutOfMemory) && sharing.Settle()
}
