package onnx

import (
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// field is one field of a protobuf message. Its bytes are part of the message, not a copy.
type field struct {
	number protowire.Number
	kind   protowire.Type
	scalar uint64
	bytes  []byte
}

func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 {
			var f field
			var n int
			f.number, f.kind, n = protowire.ConsumeTag(message)
			message = consumed(message, n)
			switch f.kind {
			case protowire.VarintType:
				f.scalar, n = protowire.ConsumeVarint(message)
			case protowire.BytesType:
				f.bytes, n = protowire.ConsumeBytes(message)
			case protowire.Fixed32Type, protowire.Fixed64Type:
				if n = protowire.ConsumeFieldValue(f.number, f.kind, message); n > 0 {
					f.bytes = message[:n]
				}
			default:
				fail("the file is damaged: a field has wire type %d", f.kind)
			}
			message = consumed(message, n)
			if !yield(f) {
				return
			}
		}
	}
}

func consumed(message []byte, n int) []byte {
	if n < 0 {
		fail("the file is damaged or cut short: %w", protowire.ParseError(n))
	}
	return message[n:]
}

// varints yields the integers of a repeated field, packed or not.
func (f field) varints(yield func(uint64) bool) {
	if f.kind == protowire.VarintType {
		yield(f.scalar)
		return
	}
	for rest := f.bytes; len(rest) > 0; {
		v, n := protowire.ConsumeVarint(rest)
		rest = consumed(rest, n)
		if !yield(v) {
			return
		}
	}
}

// fixed32s does the same for floats, as bits.
func (f field) fixed32s(yield func(uint32) bool) {
	for rest := f.bytes; len(rest) >= 4 && yield(binary.LittleEndian.Uint32(rest)); {
		rest = rest[4:]
	}
}
