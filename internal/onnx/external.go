package onnx

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/axle/axle/internal/mapped"
)

// externalFile maps the file that holds a tensor.
func (f *File) externalFile(s *stored) *mapped.File {
	if m := f.external[s.location]; m != nil {
		return m
	}
	path := f.resolve(s.location)
	if f.external[path] == nil {
		m, err := mapped.Open(path)
		if err != nil {
			fail("external data %q: %w", s.location, err)
		}
		if f.external[path] = m; IsLFSPointer(m.Data) {
			fail("external data %q: %s", s.location, LFSAdvice)
		}
	}
	f.external[s.location] = f.external[path]
	return f.external[path]
}

// externalData returns the elements of a tensor that is in another file.
func (f *File) externalData(s *stored) []byte {
	if !filepath.IsLocal(s.location) {
		fail("tensor %q is in %q, which is outside the model's folder", s.name, s.location)
	}
	data := f.externalFile(s).Data
	size := s.bytes()
	if s.length >= 0 && s.length != size {
		fail("tensor %q of shape %v takes %d bytes, but its external data has %d", s.name, s.shape, size, s.length)
	}
	if s.offset > len(data)-size {
		fail("%q is cut short: it has %d bytes, and tensor %q takes %d from %d on", s.location, len(data), s.name, size, s.offset)
	}
	return data[s.offset:][:size]
}

// resolve follows the symbolic links of a location. They must end in the model's folder or, if the model is
// in a snapshot of a Hugging Face cache, among the blobs that its own link leads to.
func (f *File) resolve(location string) string {
	follow := func(path string) string {
		path, err := filepath.Abs(path)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			if e, ok := errors.AsType[*fs.PathError](err); ok {
				err = e.Err // its path has the location in it, unquoted
			}
			fail("external data %q: %w", location, err)
		}
		return path
	}
	folder := follow(filepath.Dir(f.path))
	path := follow(filepath.Join(folder, location))
	if rest, err := filepath.Rel(folder, path); err == nil && filepath.IsLocal(rest) {
		return path
	}
	blobs := filepath.Dir(follow(f.path))
	snapshots := filepath.Join(filepath.Dir(blobs), "snapshots") + string(filepath.Separator)
	if filepath.Base(blobs) != "blobs" || filepath.Dir(path) != blobs || !strings.HasPrefix(folder, snapshots) {
		fail("external data %q is a link to %q, which is outside the model's folder", location, path)
	}
	return path
}
