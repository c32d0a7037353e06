package pjrt

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// signature reads an executable's types from its optimised HLO, the only place where PJRT gives the arguments'.
func (d *Device) signature(e *executable) (params, results []stablehlo.Type, err error) {
	p := d.client.plugin
	program := newFrame(p, programArgs{})
	err = d.inspect(e, func(h handle) error {
		// The first call gives the size.
		_, err := executableOptimizedProgram.call(p, optimizedArgs{h, program})
		if err == nil {
			program.args.code = spanOf(make([]byte, program.args.code.size))
			_, err = executableOptimizedProgram.call(p, optimizedArgs{h, program})
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if format := string(program.args.format.slice()); format != "hlo_with_config" {
		return nil, nil, fault.New(fault.ErrUnsupported, "the plugin describes its executables as %q, which axle cannot read", format)
	}
	entry := message(program.args.code.slice()).child(2).child(1) // config.entry_computation_layout
	returned := entry.children(2)
	if len(returned) != 1 {
		return nil, nil, errors.New("the plugin does not give the executable's signature")
	}
	if returned[0].number(elementField) == tupleElement {
		returned = returned[0].children(tupleField)
	}
	if params, err = d.types(entry.children(1)); err != nil {
		return nil, nil, err
	}
	results, err = d.types(returned)
	return params, results, err
}

// The fields of a ShapeProto, and the values of its element type.
const (
	elementField = 2
	sizesField   = 3
	tupleField   = 4
	layoutField  = 5
	dynamicField = 6

	tupleElement = 13
)

var elements = map[int]dtype.T{
	1: dtype.Bool, 26: dtype.Int2, 21: dtype.Int4, 2: dtype.Int8, 3: dtype.Int16, 4: dtype.Int32, 5: dtype.Int64,
	27: dtype.Uint2, 22: dtype.Uint4, 6: dtype.Uint8, 7: dtype.Uint16, 8: dtype.Uint32, 9: dtype.Uint64,
	10: dtype.Float16, 16: dtype.BFloat16, 11: dtype.Float32, 12: dtype.Float64,
}

func (d *Device) types(shapes []message) ([]stablehlo.Type, error) {
	types := make([]stablehlo.Type, len(shapes))
	for i, s := range shapes {
		types[i] = stablehlo.Type{DType: elements[s.number(elementField)], Shape: s.child(sizesField).packed()}
		order := s.child(layoutField).child(1).packed() // minor_to_major
		slices.Reverse(order)
		switch {
		case !types[i].DType.Valid():
			return nil, fault.New(fault.ErrUnsupported, "main takes or returns complex numbers, 8-bit floats, a token or a tuple "+
				"(XLA's type %d), for which axle has no dtype", s.number(elementField))
		case slices.Contains(s.child(dynamicField).packed(), 1):
			return nil, errFreeSize
		case d.dense() && !slices.IsSorted(order):
			return nil, fault.New(fault.ErrUnsupported, "main takes or returns a %v that is not row-major", types[i])
		}
	}
	return types, nil
}

// message is an encoded protobuf. Package axle imports this one, and so may not depend on a protobuf library.
type message []byte

// children returns the contents of each occurrence of a field. For a number, that is its encoding.
func (m message) children(field uint64) []message {
	var found []message
	for len(m) > 0 {
		tag, n := binary.Uvarint(m)
		if n <= 0 {
			break
		}
		m = m[n:]
		value, n := binary.Uvarint(m)
		size := uint64(max(n, 0))
		switch tag & 7 {
		case 1:
			size = 8
		case 2:
			m, size = m[size:], value
		case 5:
			size = 4
		}
		if size > uint64(len(m)) {
			break
		}
		if tag>>3 == field {
			found = append(found, m[:size])
		}
		m = m[size:]
	}
	return found
}

func (m message) child(field uint64) message {
	if found := m.children(field); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (m message) number(field uint64) int {
	v, _ := binary.Uvarint(m.child(field))
	return int(v)
}

// packed decodes a packed list of numbers.
func (m message) packed() []int {
	var values []int
	for v, n := binary.Uvarint(m); n > 0; v, n = binary.Uvarint(m) {
		values, m = append(values, int(v)), m[n:]
	}
	return values
}
