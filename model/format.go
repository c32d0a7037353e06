package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/onnx"
)

// formats are tried in order, so one with no magic number comes last.
var formats = []*format{&tvmLibrary, &qnnBinary, &onnxModel, &stableHLO, &xlaExecutable}

// format is the adapter for one kind of file.
type format struct {
	name   string
	native bool // loading it runs machine code from the file
	detect func(f *file) bool

	// inspect describes the file and runs nothing in it. If it is nil, or returns errMustLoad, Inspect loads the file.
	inspect func(f *file, o *options) (Info, error)

	// load leaves Info.Format, and names that the file does not give, to its caller.
	load func(d *axle.Device, f *file, o *options) (engine, Info, error)
}

var errMustLoad = errors.New("only loading the file can describe it")

// engine is a loaded model. run is called from many goroutines at once, and close once, after them all.
type engine interface {
	// device is where run wants its inputs, or nil if it reads them from wherever they are.
	device() *axle.Device

	// run takes checked inputs in the order of Info.Inputs, and leaves them open. It returns new handles,
	// on any device, in the order of Info.Outputs.
	run(ctx context.Context, in []*axle.Tensor) ([]*axle.Tensor, error)

	close() error
}

// file is a regular file that is not empty.
type file struct {
	path string
	size int64
	head []byte // up to headSize bytes of its start
	io.ReaderAt
}

const headSize = 64 << 10

// ErrFormat means that a file's content is none of the supported formats. A damaged file gives another error.
var ErrFormat = errors.New("not a model in a known format")

// withFile opens a model file for the length of a call to use, and names the file in any error.
func withFile(verb, path string, use func(*format, *file) error) error {
	err := openFile(path, use)
	if err == nil {
		return nil
	}
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only a bare one would repeat the path
		err = e.Err
	}
	return explain(verb+" "+path, err)
}

func openFile(path string, use func(*format, *file) error) error {
	// Opening a pipe could block for ever, so its kind is checked first.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return errors.New("it is a directory")
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0:
		return fault.New(ErrFormat, "the file is empty")
	}
	r, err := os.Open(path)
	if err != nil {
		return err
	}
	defer r.Close()
	f := &file{path: path, size: info.Size(), head: make([]byte, min(info.Size(), headSize)), ReaderAt: r}
	if _, err := io.ReadFull(r, f.head); err != nil {
		return err
	}
	if onnx.IsLFSPointer(f.head) {
		return fault.New(ErrFormat, onnx.LFSAdvice)
	}
	var names []string
	for _, format := range formats {
		if format.detect(f) {
			return use(format, f)
		}
		names = append(names, format.name)
	}
	return fmt.Errorf("%w (%s)", ErrFormat, strings.Join(names, ", "))
}

// bytes reads the whole file.
func (f *file) bytes() ([]byte, error) {
	data := make([]byte, f.size)
	_, err := f.ReadAt(data, 0)
	return data, err
}

// explained is an error from another package of axle, with what was being done put after its prefix.
type explained struct {
	doing string
	error
}

func explain(doing string, err error) error { return explained{doing, err} }

func (e explained) Unwrap() error { return e.error }
func (e explained) Error() string {
	return "axle: " + e.doing + ": " + strings.TrimPrefix(e.error.Error(), "axle: ")
}
