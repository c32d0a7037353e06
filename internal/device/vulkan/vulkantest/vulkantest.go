// Package vulkantest makes a test binary's Vulkan devices as strict as the machine allows.
package vulkantest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/testing/need"
)

// Strict is for TestMain. Where they are installed, it turns on the validation layers, whose every message
// then fails the next read, wait or close, and has spirv-val check each module, whose refusal fails the compilation.
// It does nothing in a run of benchmarks.
func Strict() {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() != "" {
		return
	}
	if _, set := os.LookupEnv("VK_INSTANCE_LAYERS"); !set {
		_ = os.Setenv("VK_INSTANCE_LAYERS", vk.ValidationLayer) // Checked notices a failure
	}
	if _, err := exec.LookPath("spirv-val"); err == nil {
		vulkan.CheckModule = validate
	}
}

// Checked is a test that Strict took full effect: it skips or fails, as need.Missing does, for each absent tool.
func Checked(t *testing.T) {
	t.Run("validation", func(t *testing.T) {
		if !slices.Contains(usableDevice(t).Features, "validation") {
			need.Missing(t, "validation", "the Vulkan validation layers are not installed")
		}
	})
	t.Run("spirv-val", func(t *testing.T) {
		if vulkan.CheckModule == nil {
			need.Missing(t, "spirv-val", "it is not on $PATH")
		}
		if vulkan.CheckModule([]uint32{0x07230203, 0x10500, 0, 1, 0}) == nil {
			t.Error("a module with no contents passed")
		}
	})
}

// usableDevice describes a usable device, or ends the test as need.Missing does.
func usableDevice(t testing.TB) device.Info {
	t.Helper()
	list := vulkan.List()
	i := slices.IndexFunc(list, func(info device.Info) bool { return info.Problem == nil })
	if i < 0 {
		need.Missing(t, "vulkan", list[0].Problem.Error())
	}
	return list[i]
}

// valid holds the hashes of the modules that have passed.
var valid sync.Map

func validate(module []uint32) error {
	data, err := binary.Append(nil, binary.LittleEndian, module)
	if err != nil {
		return err
	}
	hash := sha256.Sum256(data)
	if _, known := valid.Load(hash); known {
		return nil
	}
	cmd := exec.CommandContext(context.Background(), "spirv-val", "--target-env", "vulkan1.2", "-")
	cmd.Stdin = bytes.NewReader(data)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("spirv-val: %w: %s", err, out)
	}
	valid.Store(hash, nil)
	return nil
}
