package dlpack

import "structs"

// Tensor is C's DLTensor.
type Tensor struct {
	_ structs.HostLayout

	Data       uintptr
	Device     Device
	NDim       int32
	DType      DataType
	Shape      *int64
	Strides    *int64 // in elements; nil means row-major
	ByteOffset uint64
}

// ManagedTensor is C's DLManagedTensor, the form from before DLPack 1.0.
type ManagedTensor struct {
	_ structs.HostLayout

	Tensor     Tensor
	ManagerCtx uintptr
	Deleter    uintptr // a C function, or zero
}

// ManagedTensorVersioned is C's DLManagedTensorVersioned.
type ManagedTensorVersioned struct {
	_ structs.HostLayout

	Version    Version
	ManagerCtx uintptr
	Deleter    uintptr // a C function, or zero
	Flags      uint64
	Tensor     Tensor
}

// Version is C's DLPackVersion.
type Version struct {
	_ structs.HostLayout

	Major, Minor uint32
}

// version is the first that has every type code and flag used here.
var version = Version{Major: 1, Minor: 1}

// The bits of [ManagedTensorVersioned.Flags].
const (
	FlagReadOnly      = 1 << iota
	FlagCopied        // nobody else has the memory
	FlagSubBytePadded // elements narrower than a byte take a byte each
)
