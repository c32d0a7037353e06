package dlpack

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/axle/axle/internal/native"
)

// export is a managed tensor that another library has been given, in one form or the other.
type export struct {
	versioned   ManagedTensorVersioned
	unversioned ManagedTensor
	buffer      *buffer
	pinner      runtime.Pinner
}

// exports keeps them alive, by the address that their deleter will get.
var exports = struct {
	sync.Mutex
	byAddress map[uintptr]*export
}{byAddress: map[uintptr]*export{}}

var deleter = sync.OnceValue(func() uintptr {
	return native.Callback(func(managed uintptr) uintptr {
		deleteExport(managed)
		return 0
	})
})

func deleteExport(managed uintptr) {
	exports.Lock()
	e := exports.byAddress[managed]
	delete(exports.byAddress, managed)
	exports.Unlock()
	if e == nil {
		return
	}
	e.pinner.Unpin()
	e.buffer.release()
	live.exports.Add(-1)
}

// publish describes a held array in t, which is part of e's managed tensor.
func (e *export) publish(a *Array, managed unsafe.Pointer, t *Tensor) {
	g := &a.geometry
	rank := len(g.Shape)
	sizes := make([]int64, 2*rank+1) // one more, so that a scalar's pointers are not nil either
	for i := range rank {
		sizes[i], sizes[rank+i] = int64(g.Shape[i]), int64(g.Strides[i])
	}
	*t = Tensor{
		Data: a.base, Device: a.Device(), NDim: int32(rank), DType: g.dtype,
		Shape: &sizes[0], Strides: &sizes[rank], ByteOffset: uint64(g.Offset),
	}
	if g.size == 0 { // dlpack.h asks for a null pointer
		t.Data, t.ByteOffset = 0, 0
	}
	e.pinner.Pin(e)
	e.pinner.Pin(t.Shape)
	e.buffer = a.share.buffer
	e.buffer.retain()
	e.buffer.noteConsumer()
	live.exports.Add(1)
	exports.Lock()
	defer exports.Unlock()
	exports.byAddress[uintptr(managed)] = e
}

// Export shares the array with another library, which must call the deleter when it is done.
// The result has [FlagReadOnly] if the array is read-only, as every one from [FromTensor] is.
// On a GPU it is for a consumer that works on the array's [Array.Stream]; see [Array.UseOn].
func (a *Array) Export() (*ManagedTensorVersioned, error) {
	if err := a.hold(); err != nil {
		return nil, describe("Export", err)
	}
	defer a.lease.Release()
	e := &export{versioned: ManagedTensorVersioned{Version: version, Deleter: deleter()}}
	m := &e.versioned
	if a.ReadOnly() {
		m.Flags = FlagReadOnly
	}
	e.publish(a, unsafe.Pointer(m), &m.Tensor)
	return m, nil
}

// ExportUnversioned is [Array.Export] in the older form. That cannot forbid writing, so a read-only array is copied.
func (a *Array) ExportUnversioned() (*ManagedTensor, error) {
	if a.ReadOnly() {
		c, err := a.clone()
		if err != nil {
			return nil, describe("ExportUnversioned", err)
		}
		defer c.Close()
		a = c
	}
	if err := a.hold(); err != nil {
		return nil, describe("ExportUnversioned", err)
	}
	defer a.lease.Release()
	e := &export{unversioned: ManagedTensor{Deleter: deleter()}}
	m := &e.unversioned
	e.publish(a, unsafe.Pointer(m), &m.Tensor)
	return m, nil
}

// Delete calls the deleter, for a managed tensor that nobody has taken over. Afterwards m must not be used.
func (m *ManagedTensorVersioned) Delete() {
	if m != nil {
		callDeleter(unsafe.Pointer(m), m.Deleter)
	}
}

// Delete calls the deleter, for a managed tensor that nobody has taken over. Afterwards m must not be used.
func (m *ManagedTensor) Delete() {
	if m != nil {
		callDeleter(unsafe.Pointer(m), m.Deleter)
	}
}

func callDeleter(managed unsafe.Pointer, function uintptr) {
	if function == deleter() {
		deleteExport(uintptr(managed))
	} else if function != 0 && native.Enabled {
		native.Call(function, uintptr(managed))
	}
}
