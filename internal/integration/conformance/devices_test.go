package conformance

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"hash/fnv"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/vulkan/vulkantest"
	"github.com/axle/axle/internal/testing/need"
)

var deviceList = flag.String("devices", os.Getenv("AXLE_TEST_DEVICES"),
	"comma-separated devices to test, which must open (default: all that do)")

// sharedDevice is the result of opening a device that many tests use.
type sharedDevice struct {
	device *axle.Device
	err    error
}

var (
	specs  []string
	shared = map[string]sharedDevice{}
)

func TestMain(m *testing.M) {
	vulkantest.Strict()
	log := &errorLog{Handler: slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})}
	slog.SetDefault(slog.New(log))
	// A kernel from the disk would not test this compiler. Guards catch a kernel that strays, but they
	// make each launch wait, so only the shared devices have them and the others show faults of timing.
	err := errors.Join(os.Setenv("AXLE_CACHE", "off"), os.Setenv("AXLE_GUARD", "1"))
	openShared()
	err = errors.Join(err, os.Unsetenv("AXLE_GUARD"))
	code := m.Run()
	for _, s := range shared {
		if s.err == nil {
			err = errors.Join(err, s.device.Close())
		}
	}
	if err != nil {
		slog.Error(err.Error())
	}
	if log.failed.Load() {
		code = 1
	}
	os.Exit(code)
}

func openShared() {
	for spec := range strings.SplitSeq(cmp.Or(*deviceList, "cpu,cpu:portable,cuda,vulkan,xla:cpu,xla:cuda"), ",") {
		d, err := axle.Open(spec, axle.WithLogger(slog.Default()))
		if spec == ptxasSpec {
			d, err = assembler.open()
		}
		if err == nil || !strings.HasSuffix(spec, "cuda") || *deviceList != "" {
			specs, shared[spec] = append(specs, spec), sharedDevice{d, err}
		}
	}
}

// errorLog prints warnings, and fails the run if a driver logs an error, as for a validation message.
type errorLog struct {
	slog.Handler
	failed atomic.Bool
}

func (l *errorLog) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelError {
		l.failed.Store(true)
	}
	return l.Handler.Handle(ctx, r)
}

// mustHaveOpened ends the test if a device did not open.
func mustHaveOpened(t *testing.T, spec string, err error) {
	t.Helper()
	if errors.Is(err, axle.ErrUnavailable) && *deviceList == "" {
		runtime, _, _ := strings.Cut(spec, ":")
		need.Missing(t, runtime, err.Error())
	}
	must(t, err)
}

// open returns a device of the test's own, whose counters no other test moves. It has no guards.
func open(t *testing.T, spec string, opts ...axle.Option) *axle.Device {
	t.Helper()
	if spec == ptxasSpec {
		t.Skip("the stand-in has only the shared device")
	}
	d, err := axle.Open(spec, append([]axle.Option{axle.WithLogger(slog.Default())}, opts...)...)
	mustHaveOpened(t, spec, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

// onSpecs runs f, in parallel with other tests, for the name of each device.
func onSpecs(t *testing.T, f func(t *testing.T, spec string)) {
	t.Parallel()
	for _, spec := range specs {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			f(t, spec)
		})
	}
}

// onDevices runs f on each device, with guards. Tests share these, and so the kernels that they compile.
func onDevices(t *testing.T, f func(t *testing.T, d *axle.Device)) {
	onSpecs(t, func(t *testing.T, spec string) {
		s := shared[spec]
		mustHaveOpened(t, spec, s.err)
		if spec != ptxasSpec {
			f(t, s.device)
			return
		}
		t.Run("cpu", func(t *testing.T) { f(t, s.device) })
		assembler.assemble(t)
	})
}

// onOwnDevices runs f on a newly opened device of each kind.
func onOwnDevices(t *testing.T, f func(t *testing.T, d *axle.Device), opts ...axle.Option) {
	onSpecs(t, func(t *testing.T, spec string) { f(t, open(t, spec, opts...)) })
}

// onCompilers is onOwnDevices for the devices whose kernels and memory axle itself plans.
func onCompilers(t *testing.T, f func(t *testing.T, d *axle.Device), opts ...axle.Option) {
	onSpecs(t, func(t *testing.T, spec string) {
		if isXLA(spec) {
			t.Skip("XLA plans its own kernels and memory")
		}
		f(t, open(t, spec, opts...))
	})
}

func isXLA(spec string) bool { return strings.HasPrefix(spec, "xla") }

// needDTypes ends the test on a device that says it lacks one of the dtypes.
func needDTypes(t *testing.T, d *axle.Device, dts ...axle.DType) {
	t.Helper()
	for _, dt := range dts {
		if !slices.Contains(d.Info().DTypes, dt) {
			t.Skipf("%s has no %v", d.Info().Spec, dt)
		}
	}
}

func hash(s string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64()
}

// sampled runs one case of a table as a parallel subtest. Under -short it runs a fifth of them,
// the same on every device.
func sampled(t *testing.T, name string, f func(t *testing.T)) {
	table, _, _ := strings.Cut(t.Name(), "/")
	if testing.Short() && hash(table+name)%5 != 0 {
		return
	}
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		f(t)
	})
}
