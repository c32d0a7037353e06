package tvm

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/tvmfile"
	"github.com/axle/axle/internal/native"
)

// Runtime describes the TVM runtime in use.
type Runtime struct {
	_ struct{}

	Path    string
	Classic bool // it has the classic C API, not tvm-ffi
}

// host is the opened runtime.
type host struct {
	abi
	*native.Library
	generation tvmfile.Generation
	workers    workers
	builtins   sync.Map // from a name to a handle that is never freed

	noCUDA    error    // why the runtime cannot use CUDA, if it cannot
	getStream uintptr  // a C function, or zero
	gpus      sync.Map // from a dlpack.Device to its *gpu
}

var (
	opening sync.Mutex
	opened  atomic.Pointer[host]
)

// Open opens the runtime library at path, or in the folder there. With no path it looks where $AXLE_TVM_LIBRARY
// says, else in the active Python environment, else among the system's libraries; every other function does
// that by itself when it first needs to.
//
// TVM's symbols are global, so a process has one runtime for good, and asking for a second is an error.
func Open(path string) (Runtime, error) {
	h, err := open(path)
	if err != nil {
		return Runtime{}, describe("Open", err)
	}
	return Runtime{Path: h.Path, Classic: h.generation == tvmfile.Classic}, nil
}

func open(path string) (*host, error) {
	if h := opened.Load(); h != nil && path == "" {
		return h, nil
	}
	opening.Lock()
	defer opening.Unlock()
	if h := opened.Load(); h != nil {
		return h, h.is(path)
	}
	lib, err := search(path).Load()
	if err != nil {
		return nil, err
	}
	h := &host{Library: lib}
	switch {
	case lib.Symbol("TVMFFIFunctionCall") != 0:
		h.generation = tvmfile.FFI
		h.abi, err = newFFI(h)
		h.noCUDA = loadBackends(lib.Path)
	case lib.Symbol("TVMFuncCall") != 0:
		h.generation = tvmfile.Classic
		h.abi, err = newClassic(h)
	default:
		err = fault.New(fault.ErrUnavailable, "%s is no TVM runtime: it has neither TVMFFIFunctionCall nor TVMFuncCall", lib.Path)
	}
	if err == nil {
		err = h.workers.start(lib)
	}
	if err != nil {
		return nil, err
	}
	h.findCUDA()
	opened.Store(h)
	return h, nil
}

// is checks that path, if given, leads to the library that is open.
func (h *host) is(path string) error {
	if path == "" {
		return nil
	}
	path, err := search(path).Find()
	if err != nil {
		return err
	}
	wanted, _ := os.Stat(path)
	if own, _ := os.Stat(h.Path); !os.SameFile(own, wanted) {
		return fmt.Errorf("%s is already open, and a process can have only one TVM runtime", h.Path)
	}
	return nil
}

func fileName(stem string) string {
	switch runtime.GOOS {
	case "windows":
		return stem + ".dll"
	case "darwin":
		return "lib" + stem + ".dylib"
	}
	return "lib" + stem + ".so"
}

func search(path string) native.Search {
	whole, core := fileName("tvm_runtime"), fileName("tvm_ffi")
	return native.Search{
		What: "TVM runtime", Path: path, Env: "AXLE_TVM_LIBRARY", Global: true,
		Python:  []string{"tvm/lib/" + whole, "tvm/" + whole, "tvm/" + fileName("tvm"), "tvm_ffi/lib/" + core},
		Names:   []string{whole, fileName("tvm"), core},
		Install: `install one with "pip install apache-tvm"`,
		// The wheels keep tvm-ffi in a package of its own, where the system's loader does not look.
		Before: func(path string) {
			dir := filepath.Dir(path)
			beside := native.Search{Dirs: []string{dir, filepath.Join(dir, "..", "..", "tvm_ffi", "lib")}, Names: []string{core}}
			if found, err := beside.Find(); err == nil {
				_, _ = native.Open(found, true) // if the runtime needs it, that will fail too and say why
			}
		},
	}
}

// loadBackends opens the optional parts beside a runtime. One that lacks its driver is left out, and for CUDA's it says why.
func loadBackends(path string) (noCUDA error) {
	dir, name := filepath.Split(path)
	extension := filepath.Ext(name)
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Name() == fileName("tvm_runtime_cuda") {
			noCUDA = loadCUDABackend(filepath.Join(dir, e.Name()))
		} else if strings.HasPrefix(e.Name(), strings.TrimSuffix(fileName("tvm_runtime_"), extension)) && filepath.Ext(e.Name()) == extension {
			_, _ = native.Open(filepath.Join(dir, e.Name()), true)
		}
	}
	return noCUDA
}

// builtin calls one of the runtime's own global functions, on this thread.
func (h *host) builtin(name string, args ...any) (any, error) {
	handle, err := h.builtinHandle(name)
	if err != nil {
		return nil, err
	}
	return h.invoke(callee{handle: handle}, args)
}

func (h *host) builtinHandle(name string) (uintptr, error) {
	if handle, known := h.builtins.Load(name); known {
		return handle.(uintptr), nil
	}
	handle, err := h.global(name)
	if err != nil {
		return 0, err
	}
	if handle == 0 {
		return 0, h.lacks(name)
	}
	h.builtins.Store(name, handle)
	return handle, nil
}

func (h *host) lacks(what string) error {
	return fault.New(fault.ErrUnsupported, `%s lacks %s; the whole runtime comes with "pip install apache-tvm"`, h.Path, what)
}

// as narrows the result of a call.
func as[T any](result any, err error) (T, error) {
	typed, ok := result.(T)
	if err == nil && !ok {
		Close(result)
		err = fmt.Errorf("TVM returned %T where %T was expected", result, typed)
	}
	return typed, err
}
