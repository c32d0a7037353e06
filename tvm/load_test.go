package tvm_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tvm"
)

func written(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	expect.OK(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestWrongFiles(t *testing.T) {
	good := expect.Must(os.ReadFile(fixture(t, "add.so")))
	load := func(data []byte) error { return expect.Failure(tvm.Load(written(t, "x.so", data))) }
	refused(t, expect.Failure(tvm.Load("absent.so")), fs.ErrNotExist, "absent.so: no such file")
	refused(t, expect.Failure(tvm.Load(t.TempDir())), nil, "not a file")
	refused(t, load(nil), nil, "not a library compiled by TVM")
	refused(t, load([]byte("some text")), nil, "not a library compiled by TVM")
	refused(t, load(good[:len(good)/2]), nil, "truncated")
	refused(t, expect.Failure(tvm.Load(os.Args[0])), nil, "not a library compiled by TVM")

	const machineAt, riscV = 18, 243
	foreign := bytes.Clone(good)
	foreign[machineAt] = riscV
	refused(t, load(foreign), axle.ErrUnsupported, "compiled for riscv, and this machine is "+runtime.GOARCH)

	needy := bytes.ReplaceAll(expect.Must(os.ReadFile(fixture(t, "network.so"))), []byte("expf\x00"), []byte("exqf\x00"))
	refused(t, load(needy), nil, "undefined symbol: exqf")

	other := tvmtest.Compile(t, !tvmtest.Runtime(t).Classic, t.TempDir(), "add")
	refused(t, expect.Failure(tvm.Load(filepath.Join(other, "add.so"))), axle.ErrUnsupported, "for the classic runtime", "for the tvm-ffi runtime")
}

func TestMissingFunctions(t *testing.T) {
	m := expect.Must(tvm.Load(fixture(t, "kernels.so")))
	defer m.Close()
	for _, name := range []string{"sub", "", "__TVMFuncCall"} {
		refused(t, expect.Failure(m.Function(name)), tvm.ErrNotFound, "it has add, hook, matmul")
	}
	refused(t, expect.Failure(m.Function("add\x00")), nil, "zero byte")
	refused(t, expect.Failure(tvm.Global("no.such")), tvm.ErrNotFound, `"no.such"`)
}

func TestOneRuntime(t *testing.T) {
	r := tvmtest.Runtime(t)
	expect.Same(t, expect.Must(tvm.Open(filepath.Dir(r.Path))), r)
	refused(t, expect.Failure(tvm.Open(fixture(t, "add.so"))), nil, "only one TVM runtime")
	refused(t, expect.Failure(tvm.Open("absent")), axle.ErrUnavailable, "pip install apache-tvm")
}

func TestALibraryLoadedTwice(t *testing.T) {
	path := written(t, "no extension", expect.Must(os.ReadFile(fixture(t, "kernels.so"))))
	expect.OK(t, tvm.Register("test.hook", func(...any) (any, error) { return nil, nil }))
	first := expect.Must(tvm.Load(path))
	defer first.Close()
	expect.Must(tvm.Load(path)).Close()
	expect.OK(t, expect.Failure(expect.Must(first.Function("hook")).Call(vector(1, 2, 3, 4), vector(1, 2, 3, 4))))

	expect.OK(t, os.Rename(written(t, "new", expect.Must(os.ReadFile(fixture(t, "positive.so")))), path))
	replaced := expect.Must(tvm.Load(path))
	defer replaced.Close()
	expect.OK(t, expect.Failure(replaced.Function("positive")))
}

// Each case needs a process that has no runtime yet, and is this test again.
func TestOtherRuntimes(t *testing.T) {
	switch folder := os.Getenv("FIXTURES"); os.Getenv("CASE") {
	case "none":
		refused(t, expect.Failure(tvm.Load(filepath.Join(folder, "add.so"))), axle.ErrUnavailable, "pip install apache-tvm")
	case "tvm-ffi alone":
		a := vector(1, 2)
		expect.Must(expect.Must(expect.Must(tvm.Load(filepath.Join(folder, "add.so"))).Function("add")).Call(a, a, a))
		expect.Same(t, elements(a), []float32{2, 4})
		refused(t, expect.Failure(tvm.Load(filepath.Join(folder, "kernels.so"))), axle.ErrUnsupported, "lacks the thread pool")
		refused(t, expect.Failure(tvm.Alloc(dlpack.Host, f32)), axle.ErrUnsupported, "pip install apache-tvm")
	default:
		r := tvmtest.Runtime(t)
		core := filepath.Join(filepath.Dir(r.Path), "..", "..", "tvm_ffi", "lib")
		if r.Classic || runtime.GOOS != "linux" {
			t.Skip("it is for the current generation, on Linux")
		}
		if _, err := os.Stat(core); err != nil {
			need.Missing(t, "tvm", "the runtime is not from the wheels: "+err.Error())
		}
		for name, library := range map[string]string{"none": t.TempDir(), "tvm-ffi alone": core} {
			again := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
			again.Env = append(os.Environ(), "CASE="+name, "FIXTURES="+fixture(t, ""), "AXLE_TVM_LIBRARY="+library)
			if out, err := again.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", name, err, out)
			}
		}
	}
}
