package spirv_test

import (
	"math"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/device/cpu/portable"
	"github.com/axle/axle/internal/device/vulkan/spirv"
	"github.com/axle/axle/internal/device/vulkan/spirv/spirvtest"
	"github.com/axle/axle/internal/dtype"
)

// The suite wants results, which the interpreter gives here. Package vulkan runs the modules themselves.
func TestSuiteIsValid(t *testing.T) {
	validate := spirvtest.Validator(t)
	target := &hardware.Target{GPU: true, MaxLanes: 256, Subgroup: 32, SharedBytes: 32 << 10, Float64: true}
	kerneltest.Run(t, target, func(k *kernel.Kernel, groups int, buffers [][]byte, params []uint64) error {
		if err := validate(k); err != nil {
			return err
		}
		p, err := portable.Compile(k, target)
		if err != nil {
			return err
		}
		return p.Run(0, groups, buffers, params)
	})
}

func TestTranscendentalIsRefused(t *testing.T) {
	b := kernel.NewBuilder("unlowered", 1)
	b.Op(kernel.Exp, b.Param(dtype.Float32))
	if _, err := spirv.Emit(b.Finish(), spirv.Options{}); err == nil || !strings.Contains(err.Error(), "exp") {
		t.Errorf("error %v, want one that names exp", err)
	}
}

func TestGridCoversGroups(t *testing.T) {
	for _, groups := range []int{1, 65535, 65536, 65537, 2*65535 + 1, 1 << 30, math.MaxInt32} {
		x, y := spirv.Grid(groups)
		if extra := int(x)*int(y) - groups; x > 65535 || y > 65535 || extra < 0 || extra >= int(y) {
			t.Errorf("Grid(%d) = %d×%d", groups, x, y)
		}
	}
}
