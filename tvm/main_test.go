package tvm_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tensorio"
	"github.com/axle/axle/tvm"
)

func TestMain(m *testing.M) {
	// On a small machine TVM would start no pool at all, and on a busy one its spinning wastes the cores.
	if err := errors.Join(os.Setenv("TVM_NUM_THREADS", "2"), os.Setenv("TVM_THREAD_POOL_SPIN_COUNT", "0")); err != nil {
		panic(err)
	}
	m.Run()
}

func TestEverythingOnTheClassicRuntime(t *testing.T) { tvmtest.Classic(t, "^Test") }

// fixture returns the path of a file that the runtime's own generation of TVM made.
func fixture(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(tvmtest.Shared(t), name)
}

var f32 = dlpack.TypeOf(axle.Float32)

// refused checks an error's kind, if not nil, and that its text has one of the alternatives.
func refused(t testing.TB, err, kind error, alternatives ...string) {
	t.Helper()
	for _, text := range alternatives {
		if err != nil && (kind == nil || errors.Is(err, kind)) && strings.Contains(err.Error(), text) {
			return
		}
	}
	t.Errorf("got %v; want %v with one of %q", err, kind, alternatives)
}

// kernel loads a function and closes its module, which the function must then keep alive.
func kernel(t testing.TB, library, name string) *tvm.Function {
	m := expect.Must(tvm.Load(fixture(t, library)))
	defer m.Close()
	f := expect.Must(m.Function(name))
	t.Cleanup(func() { f.Close() })
	return f
}

func vector(values ...float32) *dlpack.Array {
	a := expect.Must(dlpack.New(f32, len(values)))
	copy(expect.Must(dlpack.Values[float32](a)), values)
	return a
}

func elements(a any) []float32 {
	c := expect.Must(a.(*dlpack.Array).Clone())
	defer c.Close()
	return expect.Must(dlpack.Values[float32](c))
}

// reference returns inputs, and the outputs that TVM's Python API gave for them.
func reference(t *testing.T, name string) (in, out map[string]*axle.Tensor) {
	d := devicetest.Open(t, "cpu")
	return expect.Must(tensorio.Load(d, fixture(t, name+".in.npz"))), expect.Must(tensorio.Load(d, fixture(t, name+".out.npz")))
}
