package tensorfile

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"time"
)

// maxInflation is the most that deflate can expand a byte: a match of 258 bytes in two bits.
const maxInflation = 1032

// maxDirectory bounds the list of members, all of which archive/zip decodes at once.
const maxDirectory = 32 << 20

var errLongDirectory = fmt.Errorf("the archive's directory is over the limit of %d bytes", maxDirectory)

// rationed fails once more than left has been read, unless that is negative.
type rationed struct {
	io.ReaderAt
	left int
}

func (r *rationed) ReadAt(p []byte, off int64) (int, error) {
	if r.left >= 0 {
		if len(p) > r.left {
			return 0, errLongDirectory
		}
		r.left -= len(p)
	}
	return r.ReaderAt.ReadAt(p, off)
}

func openArchive(r io.ReaderAt, size int64) (*zip.Reader, error) {
	const search = 128 << 10 // what is read to find the directory
	file := &rationed{r, maxDirectory + search}
	archive, err := zip.NewReader(file, size)
	file.left = -1
	switch {
	case errors.Is(err, errLongDirectory):
		return nil, err
	case err != nil && !errors.Is(err, zip.ErrInsecurePath): // a member's name is never used as a path
		return nil, fmt.Errorf("the archive is truncated or damaged: %w", err)
	case len(archive.File) > maxTensors:
		return nil, errTooMany
	}
	return archive, nil
}

func scanNPZ(r io.ReaderAt, size int64) (Contents, error) {
	c := Contents{Format: "npz"}
	archive, err := openArchive(r, size)
	if err != nil {
		return c, err
	}
	if slices.ContainsFunc(archive.File, func(f *zip.File) bool { return path.Base(f.Name) == "data.pkl" }) {
		return c, fmt.Errorf("%w: it is a PyTorch checkpoint, which is a Python pickle; save it again as .safetensors", ErrFormat)
	}
	unclaimed := uint64(size)
	for _, member := range archive.File {
		if isClutter(member.Name) {
			continue
		}
		name := strings.TrimSuffix(member.Name, ".npy")
		// Members that share their bytes would let a small file expand without limit.
		if member.CompressedSize64 > unclaimed {
			return c, About(name, fmt.Errorf("the archive is truncated or its members overlap: they claim more than its %d bytes", size))
		}
		unclaimed -= member.CompressedSize64
		e, err := scanMember(member)
		if err != nil {
			return c, About(name, err)
		}
		e.Name = name
		c.Entries = append(c.Entries, e)
	}
	return c, nil
}

// isClutter reports whether a member is one that zip tools add unasked.
func isClutter(name string) bool {
	return strings.HasSuffix(name, "/") || strings.HasPrefix(name, "__MACOSX/") || path.Base(name) == ".DS_Store"
}

func scanMember(member *zip.File) (Entry, error) {
	most := member.CompressedSize64
	switch {
	case member.Flags&1 != 0:
		return Entry{}, errors.New("it is encrypted")
	case member.Method == zip.Deflate:
		most = min(most, math.MaxInt64/maxInflation) * maxInflation
	case member.Method != zip.Store:
		return Entry{}, fmt.Errorf("its compression method, %d, is not deflate; save it with numpy.savez_compressed", member.Method)
	}
	if member.UncompressedSize64 > most {
		return Entry{}, fmt.Errorf("the archive claims %d bytes for it, which the %d stored cannot hold",
			member.UncompressedSize64, member.CompressedSize64)
	}
	r, err := member.Open()
	if err != nil {
		return Entry{}, err
	}
	defer r.Close()
	e, offset, err := readNPYHeader(r, int64(member.UncompressedSize64))
	e.compressed = member.Method == zip.Deflate
	e.open = func() (io.ReadCloser, error) {
		r, err := member.Open()
		if err == nil {
			_, err = io.CopyN(io.Discard, r, offset)
		}
		return r, err
	}
	return e, err
}

func checkNPZ(h Header) error {
	member := h.Name + ".npy"
	parts := strings.FieldsFunc(member, func(r rune) bool { return r == '/' || r == '\\' })
	switch {
	case slices.Contains(parts, ".."):
		return errors.New(`a name with ".." in its path could be unzipped anywhere; rename it, or use .safetensors`)
	case strings.Contains(member, "\x00"), isClutter(member), len(member) > math.MaxUint16:
		return errors.New("a zip archive cannot keep this name; rename it, or use .safetensors")
	}
	return checkNPY(h)
}

func writeNPZ(w io.Writer, tensors []Source) error {
	archive := zip.NewWriter(w)
	const record = 46 + len(".npy") + 9 + 28 // a member's part of the directory, with its time and 64-bit sizes
	directory := 0
	for _, s := range tensors {
		if directory += record + len(s.Name); directory > maxDirectory {
			return errLongDirectory
		}
		member, err := archive.CreateHeader(&zip.FileHeader{
			Name:     s.Name + ".npy",
			Method:   zip.Store,
			Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC), // zip's epoch, so that saving is repeatable
		})
		if err != nil {
			return err
		}
		if err := writeNPY(member, s); err != nil {
			return err
		}
	}
	return archive.Close()
}
