package dlpack

import (
	"errors"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

var errNilManaged = errors.New("the managed tensor is nil")

// Import takes over another library's managed tensor, without copying. Its deleter is called once:
// after the last user of the memory, or at once if Import fails.
func Import(m *ManagedTensorVersioned) (*Array, error) {
	return importVersioned("Import", m, DefaultStream)
}

// ImportOn is [Import] for a tensor on a GPU that its producer has made ready on another stream than the default one.
func ImportOn(m *ManagedTensorVersioned, s Stream) (*Array, error) {
	return importVersioned("ImportOn", m, s)
}

func importVersioned(op string, m *ManagedTensorVersioned, s Stream) (*Array, error) {
	if m == nil {
		return nil, describe(op, errNilManaged)
	}
	b := &buffer{free: m.Delete}
	stream, err := s.handle()
	switch {
	case err != nil:
	case m.Version.Major != version.Major:
		// Nothing after the deleter can be relied on to be where it is in this version.
		err = fault.New(fault.ErrUnsupported, "the tensor is of DLPack %d.%d, not %d.x", m.Version.Major, m.Version.Minor, version.Major)
	case m.Flags&FlagSubBytePadded != 0 && m.Tensor.DType.packed():
		err = fault.New(fault.ErrUnsupported, "the tensor has %v padded to whole bytes", m.Tensor.DType)
	default:
		b.readOnly, b.streams.current = m.Flags&FlagReadOnly != 0, stream
		return importTensor(op, &m.Tensor, m.Deleter, b)
	}
	return nil, describe(op, b.refuse(err))
}

// ImportUnversioned is [Import] for the older form.
func ImportUnversioned(m *ManagedTensor) (*Array, error) {
	if m == nil {
		return nil, describe("ImportUnversioned", errNilManaged)
	}
	return importTensor("ImportUnversioned", &m.Tensor, m.Deleter, &buffer{free: m.Delete})
}

// WrapTensor is [WrapPointer] for the memory that a plain DLTensor describes. It does not keep t.
func WrapTensor(t *Tensor, release func()) (*Array, error) {
	return importTensor("WrapTensor", t, 0, &buffer{free: release})
}

// fixedBits holds the 6- and 4-bit floats, which dlpack.h forbids importing at any other width.
var fixedBits = map[TypeCode]uint8{15: 6, 16: 6, 17: 4}

func importTensor(op string, t *Tensor, deleter uintptr, b *buffer) (*Array, error) {
	var err error
	switch {
	case deleter != 0 && !native.Enabled:
		err = fault.New(fault.ErrUnavailable, "this build cannot call a deleter, or any other C function")
	case t == nil:
		err = errors.New("the tensor is nil")
	case t.NDim < 0 || t.NDim > maxRank:
		err = fault.New(fault.ErrShape, "rank %d is not from 0 to %d", t.NDim, maxRank)
	case t.NDim > 0 && t.Shape == nil:
		err = fault.New(fault.ErrShape, "the shape pointer is nil")
	case fixedBits[t.DType.Code] != 0 && fixedBits[t.DType.Code] != t.DType.Bits:
		err = fault.New(fault.ErrDType, "type code %d has %d bits, not %d", t.DType.Code, fixedBits[t.DType.Code], t.DType.Bits)
	}
	if err != nil {
		return nil, describe(op, b.refuse(err))
	}
	b.device, b.start = t.Device, t.Data
	a, err := adopt("import", b, t.DType, Layout{Shape: ints(t.Shape, t.NDim), Strides: ints(t.Strides, t.NDim), Offset: int(t.ByteOffset)})
	return a, describe(op, err)
}

func ints(p *int64, n int32) []int {
	if p == nil {
		return nil
	}
	out := make([]int, n)
	for i, x := range unsafe.Slice(p, n) {
		out[i] = int(x)
	}
	return out
}
