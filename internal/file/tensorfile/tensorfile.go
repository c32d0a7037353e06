// Package tensorfile reads and writes the .npy, .npz and .safetensors formats. It knows no device.
//
// Nothing that a header claims is believed until the file's size bears it out, so a damaged or hostile
// file costs time and memory in step with its own length.
package tensorfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native/hostmem"
)

// ErrFormat means that a file's content is none of the three formats.
var ErrFormat = errors.New("not a .npy, .npz or .safetensors file")

const (
	maxRank    = 64 // NumPy's
	maxTensors = 1 << 18
)

var errTooMany = fmt.Errorf("there are over %d tensors, which is the limit", maxTensors)

// Header describes one tensor.
type Header struct {
	Name  string
	DType dtype.T
	Shape []int
}

// Bytes is the room that the elements take. Scan has checked that it does not overflow.
func (h Header) Bytes() int {
	n := h.DType.Size()
	for _, size := range h.Shape {
		n *= size
	}
	return n
}

func (h Header) String() string {
	if h.DType == dtype.Invalid {
		return fmt.Sprint(h.Shape)
	}
	return fmt.Sprintf("%v%v", h.DType, h.Shape)
}

// checkShape makes Bytes safe to call.
func (h Header) checkShape() error {
	if len(h.Shape) > maxRank {
		return fault.New(fault.ErrShape, "rank %d is over the limit of %d", len(h.Shape), maxRank)
	}
	n := max(h.DType.Size(), 1)
	for _, size := range h.Shape {
		if size < 0 {
			return fault.New(fault.ErrShape, "the header claims a negative size in %v", h)
		}
		if size > math.MaxInt/n {
			return fault.New(fault.ErrShape, "the header claims %v, whose size overflows", h)
		}
		n *= max(size, 1)
	}
	return nil
}

// About puts a tensor's name, if it has one, before an error.
func About(name string, err error) error {
	if name == "" || err == nil {
		return err
	}
	return fmt.Errorf("tensor %.200q: %w", name, err)
}

// Entry is a tensor in a file.
type Entry struct {
	Header
	Fortran bool // the first axis varies fastest

	// Unsupported is nil unless axle lacks the dtype. Then the entry has no DType, and can be listed but not read.
	Unsupported *Unsupported

	bigEndian  bool
	compressed bool
	open       func() (io.ReadCloser, error) // at the first element, and ending after the last
}

// Unsupported describes elements of a dtype that axle lacks.
type Unsupported struct {
	DType string // as the file has it
	Bytes int64
	Err   error // the reason, with what to do about it
}

// Contents is what a file's headers say.
type Contents struct {
	Format   string  // "npy", "npz" or "safetensors"
	Entries  []Entry // sorted by name
	Metadata map[string]string
}

// Scan tells a file's format from its content, and reads and checks its headers.
// If the file is an index, it does so for the shards. That is an error if openShard is nil.
func Scan(r io.ReaderAt, size int64, openShard ShardOpener) (Contents, error) {
	head := make([]byte, min(max(size, 0), 64))
	if err := readFull(io.NewSectionReader(r, 0, size), head); err != nil {
		return Contents{}, err
	}
	var scan func(io.ReaderAt, int64) (Contents, error)
	switch {
	case len(head) == 0:
		return Contents{}, fmt.Errorf("%w: it is empty", ErrFormat)
	case startsLike(head, npyMagic):
		scan = scanNPY
	case isSafetensors(head):
		scan = scanSafetensors
	case startsLike(head, "PK\x03\x04"), startsLike(head, "PK\x05\x06"):
		scan = scanNPZ
	case jsonObjectStart.Match(bytes.TrimPrefix(head, byteOrderMark)):
		scan = func(r io.ReaderAt, size int64) (Contents, error) { return scanIndex(r, size, openShard) }
	default:
		return Contents{}, unknownFormat(head)
	}
	c, err := scan(r, size)
	if err != nil {
		return Contents{}, err
	}
	slices.SortFunc(c.Entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(c.Entries); i++ {
		if c.Entries[i].Name == c.Entries[i-1].Name {
			return Contents{}, fmt.Errorf("two tensors are named %.200q", c.Entries[i].Name)
		}
	}
	return c, nil
}

// startsLike also matches a file that ends inside its magic number.
func startsLike(head []byte, magic string) bool {
	return strings.HasPrefix(magic, string(head[:min(len(head), len(magic))]))
}

// unknownFormat names the files that people mistake for tensor files.
func unknownFormat(head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte("version https://git-lfs")):
		return fmt.Errorf(`%w: it is a Git LFS pointer; fetch the real file with "git lfs pull"`, ErrFormat)
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		return fmt.Errorf("%w: it is compressed with gzip; unpack it first", ErrFormat)
	case len(head) < 10:
		return fmt.Errorf("%w, or a truncated one: it has %d bytes", ErrFormat, len(head))
	case head[0] == 0x80 && head[1] >= 2 && head[1] <= 5:
		return fmt.Errorf("%w: it is a Python pickle; save it again as .safetensors or .npz", ErrFormat)
	}
	return ErrFormat
}

// Read returns the elements, little-endian, in buf if they fit.
func (e Entry) Read(buf []byte) ([]byte, error) {
	if e.Unsupported != nil {
		return nil, About(e.Name, e.Unsupported.Err)
	}
	data, err := e.readStored(buf[:0])
	if err != nil {
		return nil, About(e.Name, err)
	}
	if width := e.DType.Size(); e.bigEndian && width > 1 {
		for element := range slices.Chunk(data, width) {
			slices.Reverse(element)
		}
	}
	return data, nil
}

func (e Entry) readStored(data []byte) ([]byte, error) {
	r, err := e.open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for want := e.Bytes(); len(data) < want; {
		have, next := len(data), want
		if e.compressed {
			// The size is still only a claim, so memory follows what really arrives.
			next = min(want, max(4*have, cap(data), 1<<20))
		}
		if next > cap(data) {
			larger, err := hostmem.Make[byte](next)
			if err != nil {
				return nil, err
			}
			data = append(larger[:0], data...)
		}
		data = data[:next]
		if err := readFull(r, data[have:]); err != nil {
			return nil, err
		}
	}
	// A zip member's checksum is verified on reaching its end.
	if _, err := io.Copy(io.Discard, r); err != nil {
		return nil, err
	}
	return data, nil
}

var errTruncated = errors.New("the file is truncated")

func readFull(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errTruncated
	}
	return err
}

// section opens a range of an uncompressed file.
func section(r io.ReaderAt, offset, length int64) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(r, offset, length)), nil }
}
