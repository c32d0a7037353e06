package tensorfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

const (
	npyMagic = "\x93NUMPY"

	// maxNPYHeader is far above what a numeric array needs. It lets a wide structured array be refused as such.
	maxNPYHeader = 1 << 20
)

var npyCodes = map[dtype.T]string{
	dtype.Bool: "b1",
	dtype.Int8: "i1", dtype.Int16: "i2", dtype.Int32: "i4", dtype.Int64: "i8",
	dtype.Uint8: "u1", dtype.Uint16: "u2", dtype.Uint32: "u4", dtype.Uint64: "u8",
	dtype.Float16: "f2", dtype.Float32: "f4", dtype.Float64: "f8",
}

// npyRefusals names NumPy's other kinds of array, by their letter.
var npyRefusals = map[byte]string{
	'O': "an object array, which is a Python pickle; convert it with astype to a numeric dtype",
	'U': "a string array",
	'S': "a string array",
	'c': "a complex array; save its real and imaginary parts",
	'M': "a datetime array; convert it with astype to int64",
	'm': "a timedelta array; convert it with astype to int64",
	'f': "a float array that is not 16, 32 or 64 bits wide",
	'V': "an array of untyped bytes, which is how NumPy saves bfloat16; save it as .safetensors",
}

func scanNPY(r io.ReaderAt, size int64) (Contents, error) {
	e, offset, err := readNPYHeader(io.NewSectionReader(r, 0, size), size)
	e.open = section(r, offset, size-offset)
	return Contents{Format: "npy", Entries: []Entry{e}}, err
}

// readNPYHeader reads up to the first element of a file of the given size, and returns that element's offset.
func readNPYHeader(r io.Reader, size int64) (e Entry, offset int64, err error) {
	var start [len(npyMagic) + 2]byte
	if err := readFull(r, start[:]); err != nil {
		return e, 0, err
	}
	if string(start[:len(npyMagic)]) != npyMagic {
		return e, 0, errors.New("it does not begin like a .npy file")
	}
	major, minor := start[6], start[7]
	if major < 1 || major > 3 || minor != 0 {
		return e, 0, fault.New(fault.ErrUnsupported, ".npy version %d.%d is not one of 1.0, 2.0 and 3.0", major, minor)
	}
	var field [4]byte
	width := 2 * min(int(major), 2)
	if err := readFull(r, field[:width]); err != nil {
		return e, 0, err
	}
	length := int64(binary.LittleEndian.Uint32(field[:]))
	offset = int64(len(start)+width) + length
	if offset > size {
		return e, 0, fmt.Errorf("%w: its header alone claims %d bytes, and there are %d", errTruncated, offset, size)
	}
	if length > maxNPYHeader {
		return e, 0, fmt.Errorf("a header of %d bytes is over the limit of %d", length, maxNPYHeader)
	}
	text := make([]byte, length)
	if err := readFull(r, text); err != nil {
		return e, 0, err
	}
	if e, err = parseNPYHeader(string(text)); err != nil {
		return e, 0, err
	}
	switch want, have := int64(e.Bytes()), size-offset; {
	case e.Unsupported != nil:
		e.Unsupported.Bytes = have
	case have < want:
		return e, 0, fmt.Errorf("%w: the header claims %v, which takes %d bytes, and there are %d", errTruncated, e.Header, want, have)
	case have > want:
		return e, 0, fmt.Errorf("%d bytes follow the %v that the header describes; to keep several arrays, use .npz", have-want, e.Header)
	}
	return e, offset, nil
}

// parseDescr reads a type string such as "<f4".
func parseDescr(descr string) (dt dtype.T, bigEndian bool, err error) {
	code := strings.TrimLeft(descr, "<>|=")
	for dt, known := range npyCodes {
		if code == known {
			return dt, descr[0] == '>', nil
		}
	}
	if code != "" && npyRefusals[code[0]] != "" {
		return 0, false, fault.New(fault.ErrUnsupported, "dtype %.40q is unsupported: it is %s", descr, npyRefusals[code[0]])
	}
	return 0, false, fault.New(fault.ErrUnsupported, "dtype %.40q is unknown", descr)
}

func checkNPY(h Header) error {
	switch {
	case h.DType == dtype.BFloat16:
		return fault.New(fault.ErrUnsupported, "NumPy has no bfloat16; use .safetensors, or Cast to float32")
	case npyCodes[h.DType] == "":
		return fault.New(fault.ErrUnsupported, "NumPy has no %v; Cast to 8 bits", h.DType)
	}
	return h.checkShape()
}

func writeNPY(w io.Writer, s Source) error {
	order := "<"
	if s.DType.Size() == 1 {
		order = "|"
	}
	sizes := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Shape), "[]"), " ", ", ")
	if len(s.Shape) == 1 {
		sizes += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, npyCodes[s.DType], sizes)
	const start = npyMagic + "\x01\x00"
	// The elements begin at a multiple of 64 bytes, for readers that map the file.
	text += strings.Repeat(" ", 63-(len(start)+2+len(text))%64) + "\n"
	header := binary.LittleEndian.AppendUint16([]byte(start), uint16(len(text)))
	if _, err := w.Write(append(header, text...)); err != nil {
		return err
	}
	return s.writeData(w)
}
