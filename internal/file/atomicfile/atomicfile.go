// Package atomicfile replaces a file all at once, so that no reader or crash sees half of it.
package atomicfile

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write gives path the contents that write produces, through a buffer. If anything fails, path is as it was.
// An existing file keeps its permissions, and a symbolic link to one is followed.
func Write(path string, write func(w io.Writer) error) error {
	return WriteAll([]string{path}, func(_ int, w io.Writer) error { return write(w) })
}

// WriteDisposable is Write without the fsync. After a power failure the file may be empty or torn,
// so its reader must verify it.
func WriteDisposable(path string, write func(w io.Writer) error) error {
	return replace([]string{path}, false, func(_ int, w io.Writer) error { return write(w) })
}

// WriteAll is Write for files that belong together. It replaces none until it has written them all.
func WriteAll(paths []string, write func(i int, w io.Writer) error) error {
	return replace(paths, true, write)
}

// replace writes a temporary file beside each path, with an fsync if durable is set, and then renames them all.
func replace(paths []string, durable bool, write func(i int, w io.Writer) error) error {
	var temps, targets []string
	defer func() {
		for _, temp := range temps {
			_ = os.Remove(temp)
		}
	}()
	for i, path := range paths {
		target, old, err := resolve(path)
		if err != nil {
			return failure(path, err)
		}
		removeStale(filepath.Dir(target))
		temps = append(temps, tempPath(target))
		targets = append(targets, target)
		if err := fill(temps[i], path, old, durable, func(w io.Writer) error { return write(i, w) }); err != nil {
			return err
		}
	}
	for i, target := range targets {
		if err := os.Rename(temps[0], target); err != nil {
			return failure(paths[i], err)
		}
		temps = temps[1:]
	}
	return nil
}

// resolve returns the file that a write to path replaces, and what is there now, if anything.
func resolve(path string) (target string, old fs.FileInfo, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if old, _ = os.Stat(path); old != nil && !old.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	return path, old, err
}

// fill makes temp, which is to replace old at path.
func fill(temp, path string, old fs.FileInfo, durable bool, write func(w io.Writer) error) error {
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return failure(path, err)
	}
	defer f.Close()
	if old != nil {
		_ = f.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	buffered := bufio.NewWriterSize(standIn{f, path}, 64<<10)
	if err := write(buffered); err != nil {
		return err
	}
	err = buffered.Flush()
	if err == nil && durable {
		err = f.Sync()
	}
	if err == nil {
		err = f.Close()
	}
	if err != nil {
		return failure(path, err)
	}
	return nil
}

// standIn is a temporary file whose errors name the file that the user asked for.
type standIn struct {
	file *os.File
	path string
}

func (s standIn) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if err != nil {
		err = failure(s.path, err)
	}
	return n, err
}

func failure(path string, err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}
