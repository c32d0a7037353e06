package conformance

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu"
	"github.com/axle/axle/internal/device/cuda/cudatest"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/lazy"
)

// ptxasSpec names a stand-in for cuda on a machine with no GPU. It runs the suite on the CPU, and also plans each graph
// for the A100 and the H100. NVIDIA's assembler then compiles all those kernels.
const ptxasSpec = "ptxas"

// assembling is that device.
type assembling struct {
	device.Planned

	mu      sync.Mutex
	seen    map[archKernel]bool
	pending map[ptx.Arch][]*kernel.Kernel
}

type archKernel struct {
	ptx.Arch
	kernel.Key
}

var assembler = assembling{seen: map[archKernel]bool{}, pending: map[ptx.Arch][]*kernel.Kernel{}}

func (a *assembling) open() (*axle.Device, error) {
	host, err := cpu.Open(false, device.Config{Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	a.Planned = host.(device.Planned)
	return bridge.NewDevice(lazy.NewDevice(a)), nil
}

func (a *assembling) Compile(ctx context.Context, g *graph.Graph) (device.Program, error) {
	const units = 132
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.HopperAlone} {
		p, host, err := compile.Compile(ctx, g, ptx.Target(arch, units), compile.Options{})
		switch {
		case err != nil:
			return nil, err
		case host != nil:
			a.keepProgram(arch, host)
		default:
			a.keep(arch, p)
		}
	}
	return a.Planned.Compile(ctx, g)
}

func (a *assembling) keepProgram(arch ptx.Arch, host *plan.HostProgram) {
	for _, step := range host.Steps {
		if step.Plan != nil {
			a.keep(arch, step.Plan)
		}
		for _, body := range step.Bodies {
			a.keepProgram(arch, body)
		}
	}
}

func (a *assembling) keep(arch ptx.Arch, p *plan.Plan) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, step := range p.Steps {
		if step.Kernel == nil {
			continue
		}
		if key := (archKernel{arch, step.Kernel.Key()}); !a.seen[key] {
			a.seen[key], a.pending[arch] = true, append(a.pending[arch], step.Kernel)
		}
	}
}

// assemble takes the new kernels. Some may be those of another test that is running.
func (a *assembling) assemble(t *testing.T) {
	a.mu.Lock()
	pending := maps.Clone(a.pending)
	clear(a.pending)
	a.mu.Unlock()
	for arch, kernels := range pending {
		cudatest.AssembleKernels(t, kernels, arch, "-O0")
	}
}
