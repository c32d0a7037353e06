package tensorfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// Source is a tensor to be written. Data holds its elements, little-endian and in C order.
type Source struct {
	Header
	Data io.ReaderAt
}

// Writer checks that the format named by a file extension can hold the tensors, and returns the function
// that writes them. Equal tensors give equal bytes, whatever their order here.
func Writer(extension string, tensors []Source) (func(io.Writer) error, error) {
	tensors = slices.SortedFunc(slices.Values(tensors), func(a, b Source) int { return strings.Compare(a.Name, b.Name) })
	var check func(Header) error
	var write func(io.Writer, []Source) error
	switch strings.ToLower(extension) {
	case ".npy":
		if len(tensors) != 1 {
			return nil, fmt.Errorf("a .npy file holds one tensor, not %d; use .npz or .safetensors", len(tensors))
		}
		check, write = checkNPY, func(w io.Writer, s []Source) error { return writeNPY(w, s[0]) }
	case ".npz":
		check, write = checkNPZ, writeNPZ
	case ".safetensors":
		check, write = checkSafetensors, writeSafetensors
	default:
		return nil, errors.New("the name must end in .npy, .npz or .safetensors")
	}
	if len(tensors) > maxTensors {
		return nil, errTooMany
	}
	for _, s := range tensors {
		if !utf8.ValidString(s.Name) {
			return nil, About(s.Name, errors.New("the name is not UTF-8"))
		}
		if err := check(s.Header); err != nil {
			return nil, About(s.Name, err)
		}
	}
	return func(w io.Writer) error { return write(w, tensors) }, nil
}

// writeData moves the elements in pieces, so that saving takes little host memory.
func (s Source) writeData(w io.Writer) error {
	total := s.Bytes()
	piece := make([]byte, min(total, 16<<20))
	r := io.NewSectionReader(s.Data, 0, int64(total))
	for left := total; left > 0; left -= len(piece) {
		piece = piece[:min(left, len(piece))]
		if _, err := io.ReadFull(r, piece); err != nil {
			return About(s.Name, err)
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
