package tvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/tvmfile"
	"github.com/axle/axle/internal/native"
)

// library is a loaded file. The system maps a file once, and TVM writes its module's address into that mapping,
// so a second module of the same file would leave the first with a dangling pointer. Hence they are shared.
type library struct {
	*tvmfile.Library
	file   fs.FileInfo
	name   string // as the system's loader knows it
	module *Module
	users  int

	cuda    bool // it has kernels for that
	watched bool // by watchLaunches
}

var libraries struct {
	sync.Mutex
	open []*library
}

func (l *library) retain() {
	if l != nil {
		libraries.Lock()
		defer libraries.Unlock()
		l.users++
	}
}

func (l *library) release() {
	if l == nil {
		return
	}
	libraries.Lock()
	defer libraries.Unlock()
	if l.users--; l.users == 0 {
		libraries.open = slices.DeleteFunc(libraries.open, func(other *library) bool { return other == l })
		l.module.Close()
	}
}

// loadLibrary returns a library that the caller releases.
func loadLibrary(path string) (*library, error) {
	l, err := examine(path)
	if err != nil {
		return nil, err
	}
	h, err := open("")
	if err != nil {
		return nil, err
	}
	if l.Generation != h.generation {
		return nil, fault.New(fault.ErrUnsupported, "it was compiled for the %s runtime, and %s is the %s one; "+
			"compile it again, or set AXLE_TVM_LIBRARY to a matching runtime", l.Generation, h.Path, h.generation)
	}
	if l.Backend && h.Symbol("TVMBackendParallelLaunch") == 0 {
		return nil, h.lacks("the thread pool and workspace that the library uses")
	}
	if l.cuda && l.Bundle && h.noCUDA != nil {
		return nil, fmt.Errorf("it was compiled for CUDA: %w", h.noCUDA)
	}
	libraries.Lock()
	defer libraries.Unlock()
	for _, other := range libraries.open {
		if os.SameFile(other.file, l.file) {
			other.users++
			return other, nil
		}
	}
	// The loader goes by name first, and would answer with a file that this one has replaced.
	for slices.ContainsFunc(libraries.open, func(other *library) bool { return other.name == l.name }) {
		dir, base := filepath.Split(l.name)
		l.name = dir + "." + string(filepath.Separator) + base
	}
	defer native.Bounded(int(l.file.Size()), native.ParsedPerSecond)()
	native.Guard(func() { err = l.load(h) })
	if err != nil {
		return nil, err
	}
	l.users, libraries.open = 1, append(libraries.open, l)
	return l, nil
}

// examine refuses a file that the system's loader would crash on, or describe badly.
func examine(path string) (*library, error) {
	if err := native.CheckFile(path); err != nil {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		}
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	l := new(library)
	if l.Library, err = tvmfile.Read(file); err != nil {
		return nil, err
	}
	if l.Machine != runtime.GOARCH {
		return nil, fault.New(fault.ErrUnsupported, "it was compiled for %s, and this machine is %s", l.Machine, runtime.GOARCH)
	}
	if l.cuda, err = tvmfile.HasCUDA(file); err != nil {
		return nil, err
	}
	if l.file, err = file.Stat(); err != nil {
		return nil, err
	}
	l.name, err = filepath.Abs(path)
	return l, err
}

func (l *library) load(h *host) (err error) {
	var launcher uintptr
	// TVM binds symbols lazily, so that a missing one would end the process in the middle of a call.
	if dlopen := h.Symbol("dlopen"); dlopen != 0 {
		const bindNow = 2
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		dlerror := h.Symbol("dlerror")
		bound := native.Call(dlopen, uintptr(unsafe.Pointer(native.CString(l.name))), bindNow)
		if bound == 0 {
			return errors.New(native.GoString((*byte)(native.Pointer(native.Call(dlerror)))))
		}
		defer native.Call(h.Symbol("dlclose"), bound)
		launcher = native.Call(h.Symbol("dlsym"), bound, uintptr(unsafe.Pointer(native.CString("__TVMBackendParallelLaunch"))))
	}
	if l.module, err = as[*Module](h.builtin(h.names().loadLibrary, l.name, "so")); err != nil {
		return explainCUDASource(err)
	}
	l.watched = !l.Bundle && watchLaunches(launcher)
	return nil
}
