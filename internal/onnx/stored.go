package onnx

import (
	"encoding/binary"
	"strconv"

	"github.com/axle/axle/internal/dtype"
)

// stored is a tensor in the file.
type stored struct {
	name    string
	element int
	shape   []int
	message []byte // in the mapped file

	location       string // of external data
	offset, length int    // length is -1 if it is not given

	value *value // once it is loaded
}

func (p *parser) tensor(message []byte) *stored {
	p.count()
	s := &stored{message: message, length: -1}
	external := false
	for f := range fields(message) {
		switch f.number {
		case 1:
			for n := range f.varints {
				p.count()
				s.shape = append(s.shape, int(n))
			}
		case 2:
			s.element = int(f.scalar)
		case 8:
			s.name = p.text(f)
		case 13:
			s.place(f.bytes)
		case 14:
			external = f.scalar == 1
		}
	}
	if sizeOf(s.shape); !external {
		s.location = ""
	} else if s.location == "" {
		fail("tensor %q is in another file, but does not say which", s.name)
	}
	p.tensors = append(p.tensors, s)
	return s
}

// place takes one entry of external_data.
func (s *stored) place(entry []byte) {
	var key, text string
	for f := range fields(entry) {
		switch f.number {
		case 1:
			key = string(f.bytes)
		case 2:
			text = string(f.bytes)
		}
	}
	number := func() int {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			fail("the %s of a tensor's external data is %q", key, text)
		}
		return n
	}
	switch key {
	case "location":
		s.location = text
	case "offset":
		s.offset = number()
	case "length":
		s.length = number()
	}
}

// bytes is the size of the elements, or zero for a type that axle lacks.
func (s *stored) bytes() int {
	if dt, ok := dtypes[s.element]; ok {
		return dtype.T(dt).Bytes(sizeOf(s.shape))
	}
	return 0
}

// elements returns the data that is in the model's own file: without a copy, unless it is stored as varints.
func (s *stored) elements() (data []byte) {
	width := max(dtypeOf(s.element).Bits()/8, 1)
	for f := range fields(s.message) {
		switch f.number {
		case 4, 9, 10: // float_data, raw_data, double_data
			if data == nil {
				data = f.bytes[:len(f.bytes):len(f.bytes)]
			} else {
				data = append(data, f.bytes...)
			}
		case 5, 7, 11: // int32_data, int64_data, uint64_data
			for v := range f.varints {
				if len(data) > s.bytes() {
					break
				}
				data = binary.LittleEndian.AppendUint64(data, v)[:len(data)+width]
			}
		}
	}
	if len(data) != s.bytes() {
		fail("tensor %q of shape %v takes %d bytes, but the file has %d", s.name, s.shape, s.bytes(), len(data))
	}
	return data
}
