package suites

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tvm"
)

// addLength is short, so that the call is all that is timed.
const addLength = 16

// BenchmarkTVMCall calls one compiled kernel from Go, C and Python. The serial one runs on the caller's thread,
// and the one with a parallel loop is handed to a worker.
func BenchmarkTVMCall(b *testing.B) {
	runtime := tvmtest.Runtime(b)
	if runtime.Classic {
		b.Skip("the peers are written for tvm-ffi")
	}
	folder, python := tvmtest.Compile(b, false, b.TempDir(), "kernels", "parallel_add"), tvmtest.Python(b, false)
	root := strings.TrimSpace(output(b, python, "-c", "import tvm_ffi; print(tvm_ffi.__path__[0])"))
	program := filepath.Join(folder, "call_tvm")
	output(b, "cc", "-O2", "-o", program, "testdata/call_tvm.c", "-I"+root+"/include", "-L"+root+"/lib", "-ltvm_ffi",
		"-Wl,--no-as-needed,-rpath,"+root+"/lib", runtime.Path, "-Wl,-rpath,"+filepath.Dir(runtime.Path))

	method := harness.Method{Warmup: 0.02, Round: 0.02, Rounds: 50}
	for _, c := range [][2]string{{"serial", "kernels.so"}, {"parallel", "parallel_add.so"}} {
		b.Run(c[0], func(b *testing.B) {
			library := filepath.Join(folder, c[1])
			ours, sum := callFromGo(b, library, method)
			b.ReportMetric(1e9*ours, "ns/op")
			for name, command := range map[string][]string{"C": {program}, "Python": {python, "-B", "../peers/call_tvm.py"}} {
				var figures []float64
				command = append(command, library, fmt.Sprint(addLength), fmt.Sprint(method.Round), fmt.Sprint(method.Rounds))
				for field := range strings.FieldsSeq(output(b, command...)) {
					x, err := strconv.ParseFloat(field, 64)
					if err != nil {
						b.Fatal(err)
					}
					figures = append(figures, x)
				}
				if figures[0] != sum {
					b.Fatalf("the result sums to %g in %s and %g in Go", figures[0], name, sum)
				}
				b.ReportMetric(1e9*slices.Min(figures[1:]), name+"-ns/op")
			}
		})
	}
}

func output(b *testing.B, command ...string) string {
	var stderr strings.Builder
	process := exec.CommandContext(b.Context(), command[0], command[1:]...)
	process.Stderr = &stderr
	out, err := process.Output()
	if err != nil {
		b.Fatalf("%v: %v\n%s", command, err, &stderr)
	}
	return string(out)
}

func callFromGo(b *testing.B, library string, m harness.Method) (best, sum float64) {
	module, err := tvm.Load(library)
	add, findErr := module.Function("add")
	if err := errors.Join(err, findErr); err != nil {
		b.Fatal(err)
	}
	var args []any
	var values []float32
	defer func() { tvm.Close([]any{module, add, args}) }()
	for range 3 {
		a, _ := dlpack.New(dlpack.TypeOf(axle.Float32), addLength)
		if values, err = dlpack.Values[float32](a); err != nil {
			b.Fatal(err)
		}
		for i := range values {
			values[i] = float32(i % 7)
		}
		args = append(args, a)
	}
	seconds, err := m.Time(100, func() (err error) {
		for i := 0; i < 100 && err == nil; i++ {
			_, err = add.Call(args...)
		}
		return err
	})
	if err != nil {
		b.Fatal(err)
	}
	for _, x := range values {
		sum += float64(x)
	}
	return slices.Min(seconds), sum
}

// BenchmarkDLPackExchange takes a tensor out to a managed tensor and back in, at sizes that should not matter.
func BenchmarkDLPackExchange(b *testing.B) {
	dev := devicetest.Open(b, "cpu")
	for _, bytes := range []int{1 << 10, 1 << 20, 1 << 28} {
		b.Run(fmt.Sprint(bytes>>10, "KiB"), func(b *testing.B) {
			x := axle.Arange(dev, axle.Int32, bytes/4)
			defer x.Close()
			seconds, err := harness.Method{Warmup: 0.02, Round: 0.02, Rounds: 50}.Time(1, func() error {
				out, err := dlpack.FromTensor(b.Context(), x)
				if err != nil {
					return err
				}
				defer out.Close()
				managed, _ := out.Export()
				in, err := dlpack.Import(managed)
				if err != nil {
					return err
				}
				defer in.Close()
				back := dlpack.ToTensor(dev, in)
				if in.Address() != out.Address() {
					err = errors.New("the memory was copied")
				}
				return errors.Join(err, back.Err(), back.Close())
			})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(1e9*slices.Min(seconds), "ns/op")
		})
	}
}
