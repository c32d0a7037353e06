package conformance

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/vulkan/vulkantest"
	"github.com/axle/axle/internal/native"
)

func TestPromise8CachesAreDisposable(t *testing.T) {
	onSpecs(t, func(t *testing.T, spec string) {
		compute := func(cache string) {
			d := open(t, spec, axle.WithCacheDir(cache))
			expect[float32](t, floats(d, 1, 2).Mul(3).Sum(), 9)
			must(t, d.Close())
		}
		cache := t.TempDir()
		compute(cache)
		compute(cache)
		for _, spoil := range []func(data []byte) []byte{
			func(data []byte) []byte { return data[:len(data)/2] },
			func(data []byte) []byte { slices.Reverse(data[len(data)/2:]); return data },
		} {
			files := 0
			must(t, filepath.WalkDir(cache, func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				files++
				data, err := os.ReadFile(path)
				must(t, err)
				return os.WriteFile(path, spoil(data), 0o600)
			}))
			if files == 0 && isXLA(spec) {
				t.Error("no executable was cached")
			}
			compute(cache)
		}
		// Not even root can make a folder inside a file.
		file := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(file, nil, 0o600))
		compute(filepath.Join(file, "cache"))
	})
}

func TestPromise9MissingLibraryIsUnavailable(t *testing.T) {
	t.Setenv("AXLE_PJRT_PLUGIN", "")
	path := filepath.Join(t.TempDir(), "absent.so")
	_, given := axle.Open("xla:cpu", axle.WithPlugin(path))
	_, sought := axle.Open("xla:abacus")
	if !native.Enabled {
		expectError(t, given, axle.ErrUnavailable, "xla:cpu")
		return
	}
	expectError(t, given, axle.ErrUnavailable, "xla:cpu", path, `"pip install xla-cpu-pjrt"`)
	expectError(t, sought, axle.ErrUnavailable, "xla:abacus", "$AXLE_PJRT_PLUGIN", "$VIRTUAL_ENV", "the vendor's plugin")
}

func TestInfoDescribesTheDevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		info := d.Info()
		if info.Name == "" || info.Driver == "" || info.Err != nil {
			t.Errorf("incomplete: %+v", info)
		}
		for _, dt := range allTypes {
			if dt != axle.Float64 && !slices.Contains(info.DTypes, dt) {
				t.Errorf("no %v, which every device has", dt)
			}
		}
		if again := open(t, info.Spec).Info(); again.Name != info.Name || again.UUID != info.UUID {
			t.Errorf("its own Spec opens %+v, not %+v", again, info)
		}
	})
}

func TestAutoNeverPicksASoftwareGPU(t *testing.T) {
	t.Parallel()
	if os.Getenv("AXLE_DEVICE") != "" {
		t.Skip("AXLE_DEVICE picks the device")
	}
	if info := open(t, "auto").Info(); !info.GPU && info.Spec != "cpu" {
		t.Errorf("picked %+v", info)
	}
}

func TestVulkanIsValidated(t *testing.T) {
	if *deviceList != "" {
		t.Skip("a machine that is given its devices may lack the tools")
	}
	vulkantest.Checked(t)
}

func TestDebugPrintsPlansAndKernels(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	must(t, err)
	t.Setenv("AXLE_DEBUG", "1")
	stderr := os.Stderr
	os.Stderr = log
	d, err := axle.Open("cpu")
	os.Stderr = stderr
	must(t, err)
	expect[float32](t, floats(d, 0, 0).Tanh().Sum(), 0)
	must(t, errors.Join(d.Close(), log.Close()))
	text, err := os.ReadFile(log.Name())
	must(t, err)
	for _, want := range []string{"plan: 1 inputs, 1 outputs, 1 steps", "tanh"} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}
