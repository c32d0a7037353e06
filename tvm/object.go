package tvm

import (
	"io"

	"github.com/axle/axle/internal/multicore"
)

// Shape is TVM's tuple of sizes.
type Shape []int

// Pointer is an address that means nothing to TVM.
type Pointer uintptr

// reference is a counted reference to one of TVM's objects.
type reference struct {
	value value
	from  *library // whose code the object may need; nil if none
	lease *multicore.Lease
}

// adopt makes r, which is part of owner, the holder of an owned value.
func adopt[T any](h *host, owner *T, r *reference, v value, from *library) *T {
	from.retain()
	r.value, r.from = v, from
	r.lease = multicore.NewLease(owner, func() {
		h.free(v)
		from.release()
	})
	return owner
}

// hold keeps the object until r.lease is released. It returns the runtime, which the object proves to be open.
func (r *reference) hold(what string) (*host, error) {
	if r.lease == nil {
		return nil, errNil(what)
	}
	if !r.lease.Hold() {
		return nil, errClosed(what)
	}
	return opened.Load(), nil
}

func (r *reference) close() error {
	if r.lease != nil {
		r.lease.Close()
	}
	return nil
}

// Object is a value of a type that has no Go form, such as a key-value cache. It can be passed back to TVM.
type Object struct {
	reference
	typeKey string
}

func (o *Object) ref() *reference {
	if o == nil {
		return new(reference)
	}
	return &o.reference
}

// String returns TVM's name for the object's type.
func (o *Object) String() string {
	if o == nil {
		return "<nil>"
	}
	return o.typeKey
}

// Close gives up the reference. It may be called again, and always returns nil.
func (o *Object) Close() error { return o.ref().close() }

// Close closes every array, module, function and object in a value that TVM returned.
func Close(value any) {
	switch v := value.(type) {
	case io.Closer:
		_ = v.Close()
	case []any:
		for _, item := range v {
			Close(item)
		}
	}
}

// Keep returns a value like the given one, with handles of its own for the caller to close.
// A [Func] needs it for an argument that must outlast the call.
func Keep(value any) (any, error) {
	h, err := open("")
	if err != nil {
		return nil, describe("Keep", err)
	}
	f := h.newFrame()
	defer f.recycle()
	v, err := f.encode(value)
	if err != nil {
		return nil, describe("Keep", err)
	}
	kept, err := h.decodeBorrowed(v, f.from)
	f.protect(kept)
	return kept, describe("Keep", err)
}
