package qnn

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
)

// withMapped lends use the content of a file, which may be larger than memory. Errors leave the path to the caller.
func withMapped(path string, use func([]byte) error) (err error) {
	defer func() {
		if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only a bare one would repeat the path
			err = e.Err
		}
	}()
	// Opening a pipe could block for ever, so its kind is checked first.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0:
		return errors.New("the file is empty")
	case info.Size() > math.MaxInt:
		return errors.New("the file is too large for a 32-bit program")
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	data, unmap, err := mapFile(f, int(info.Size()))
	if err != nil {
		return fmt.Errorf("cannot map the file: %w", err)
	}
	defer unmap()
	return use(data)
}
