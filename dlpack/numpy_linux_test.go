//go:build !nonative

package dlpack_test

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

// python is an interpreter in this process.
var python struct {
	sync.Once
	problem             error
	run, acquire, letGo uintptr
}

const prelude = `
import ctypes, sys, threading, numpy as np
api = ctypes.pythonapi
api.PyCapsule_New.restype = ctypes.py_object
api.PyCapsule_GetPointer.restype = ctypes.c_void_p
NAMES = {True: (b"dltensor_versioned", b"used_dltensor_versioned"), False: (b"dltensor", b"used_dltensor")}

def give(array, versioned, **stream):
    capsule = ctypes.py_object(array.__dlpack__(max_version=(1, 0) if versioned else None, **stream))
    managed = api.PyCapsule_GetPointer(capsule, NAMES[versioned][0])
    api.PyCapsule_SetName(capsule, NAMES[versioned][1])
    return managed

def take(managed, versioned):
    class Source:
        def __dlpack__(self, **_):
            return api.PyCapsule_New(ctypes.c_void_p(managed), NAMES[versioned][0], None)
    return np.from_dlpack(Source())

def clear_on_a_thread(things):
    thread = threading.Thread(target=things.clear)
    thread.start()
    thread.join()
`

func startPython(t *testing.T) {
	const ask = `import sysconfig as s; print(s.get_config_var("LIBDIR") + "/" + s.get_config_var("INSTSONAME"), s.get_path("platlib"), sep="\n")`
	paths := strings.Split(string(expect.Must(exec.CommandContext(t.Context(), need.Python(t, "numpy"), "-c", ask).Output())), "\n")
	python.Do(func() {
		var lib *native.Library
		if lib, python.problem = native.Open(paths[0], true); python.problem != nil {
			return
		}
		var initialize, leave uintptr
		expect.OK(t, lib.Resolve(map[string]*uintptr{
			"Py_InitializeEx": &initialize, "PyEval_SaveThread": &leave,
			"PyRun_SimpleString": &python.run, "PyGILState_Ensure": &python.acquire, "PyGILState_Release": &python.letGo,
		}))
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		native.Guard(func() {
			native.Call(initialize, 0)
			native.Call(leave)
			py(t, "import sys; sys.path.insert(0, %q)\n%s", paths[1], prelude)
		})
	})
	if python.problem != nil {
		need.Missing(t, "python", python.problem.Error())
	}
}

func py(t *testing.T, format string, args ...any) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer native.Call(python.letGo, native.Call(python.acquire))
	if code := fmt.Sprintf(format, args...); int32(native.Call(python.run, uintptr(unsafe.Pointer(native.CString(code))))) != 0 {
		t.Fatalf("Python failed in: %s", code)
	}
}

// number evaluates an integer expression.
func number(t *testing.T, expression string) uintptr {
	t.Helper()
	cell := expect.Must(dlpack.New(dlpack.TypeOf(axle.Uint64)))
	defer cell.Close()
	py(t, "ctypes.c_uint64.from_address(%d).value = %s", cell.Address(), expression)
	return uintptr(expect.Must(dlpack.Get[uint64](cell)))
}

// spy counts the calls of a deleter.
func spy(deleter *uintptr) *atomic.Int32 {
	calls, inner := new(atomic.Int32), *deleter
	*deleter = native.Callback(func(managed uintptr) uintptr {
		calls.Add(1)
		return native.Call(inner, managed)
	})
	return calls
}

func pyBool(b bool) string { return map[bool]string{true: "True", false: "False"}[b] }

// views are of the numbers 0 to 11, in 3 rows of 4.
var views = []struct {
	numpy  string
	layout layout
	want   []float32
}{
	{"base[:]", layout{Shape: []int{3, 4}}, counting(12)},
	{"base.T", layout{Shape: []int{4, 3}, Strides: []int{1, 4}}, []float32{0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11}},
	{"base[1:]", layout{Shape: []int{2, 4}, Offset: 16}, counting(12)[4:]},
	{"base[1:, 1::2]", layout{Shape: []int{2, 2}, Strides: []int{4, 2}, Offset: 20}, []float32{5, 7, 9, 11}},
	{"base[::-1, 1]", layout{Shape: []int{3}, Strides: []int{-4}, Offset: 36}, []float32{9, 5, 1}},
	{"base[2, 2, ...]", layout{Shape: []int{}, Offset: 40}, []float32{10}},
	{"base[:0]", layout{Shape: []int{0, 4}}, nil},
}

func eachView(t *testing.T, f func(t *testing.T, view int, versioned bool)) {
	startPython(t)
	for i, v := range views {
		for _, versioned := range []bool{true, false} {
			t.Run(fmt.Sprint(v.numpy, " versioned=", versioned), func(t *testing.T) {
				py(t, "base = np.arange(12, dtype='float32').reshape(3, 4); view = %s", v.numpy)
				f(t, i, versioned)
			})
		}
	}
}

func TestNumPyToAxle(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	eachView(t, func(t *testing.T, i int, versioned bool) {
		references := number(t, "sys.getrefcount(view)")
		managed := native.Pointer(number(t, "give(view, "+pyBool(versioned)+")"))
		var a *dlpack.Array
		var deletes *atomic.Int32
		if versioned {
			m := (*dlpack.ManagedTensorVersioned)(managed)
			deletes, a = spy(&m.Deleter), expect.Must(dlpack.Import(m))
		} else {
			m := (*dlpack.ManagedTensor)(managed)
			deletes, a = spy(&m.Deleter), expect.Must(dlpack.ImportUnversioned(m))
		}
		expect.Same(t, a.Address(), number(t, "view.ctypes.data"))
		expect.Same(t, a.Shape(), views[i].layout.Shape)
		x := dlpack.ToTensor(d, a)
		a.Close()
		expect.Same(t, slices.Equal(devicetest.Read[float32](t, x), views[i].want), true)
		if a.IsContiguous() && a.Size() > 0 {
			inside := expect.Must(dlpack.FromTensor(t.Context(), x))
			expect.Same(t, inside.Address(), a.Address())
			inside.Close()
			expect.Same(t, deletes.Load(), 0)
		}
		x.Close()
		expect.Same(t, deletes.Load(), 1)
		expect.Same(t, number(t, "sys.getrefcount(view)"), references)
	})
}

func TestAxleToNumPy(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	eachView(t, func(t *testing.T, i int, versioned bool) {
		x := axle.Arange(d, axle.Float32, 12)
		whole := expect.Must(dlpack.FromTensor(t.Context(), x))
		a := expect.Must(whole.View(f32, views[i].layout))
		exports := dlpack.Live().Exports
		var managed unsafe.Pointer
		var deletes *atomic.Int32
		if versioned {
			m := expect.Must(a.Export())
			managed, deletes = unsafe.Pointer(m), spy(&m.Deleter)
		} else {
			m := expect.Must(a.ExportUnversioned())
			managed, deletes = unsafe.Pointer(m), spy(&m.Deleter)
		}
		py(t, "got = [take(%d, %s)]", uintptr(managed), pyBool(versioned))
		for _, c := range []interface{ Close() error }{x, whole, a} {
			expect.OK(t, c.Close())
		}
		runtime.GC()
		py(t, "np.testing.assert_array_equal(got[0], view, strict=True)")
		shared := versioned && a.Size() > 0 // an empty array goes with no address
		expect.Same(t, number(t, "got[0].ctypes.data") == a.Address(), shared)
		if shared {
			py(t, "assert not got[0].flags.writeable")
		}
		expect.Same(t, deletes.Load(), 0)
		py(t, "clear_on_a_thread(got)")
		expect.Same(t, []int64{int64(deletes.Load()), dlpack.Live().Exports, d.Stats().BuffersLive}, []int64{1, exports, 0})
	})
}

func TestNumPySharesWritesAndTypes(t *testing.T) {
	startPython(t)
	data := counting(4)
	a := expect.Must(dlpack.Wrap(data, layout{Shape: []int{4}}))
	defer a.Close()
	py(t, "take(%d, True)[1] = 50", uintptr(unsafe.Pointer(expect.Must(a.Export()))))
	expect.Same(t, data, []float32{0, 50, 2, 3})
	for _, name := range []string{"bool", "int8", "uint16", "int64", "float16", "float64", "complex64"} {
		b := expect.Must(dlpack.Import((*dlpack.ManagedTensorVersioned)(native.Pointer(number(t, "give(np.broadcast_to(np.ones(1, '"+name+"'), 3), True)")))))
		expect.Same(t, []any{b.DType().String(), b.ReadOnly(), b.Strides()}, []any{name, true, []int{0}})
		b.Close()
	}
}
