package ptx

import (
	"fmt"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/dtype"
)

// Arch is a virtual architecture. Each has all the instructions of those before it, and but for the last,
// its code also runs on every later GPU.
type Arch int

// The architectures that code is written for.
const (
	Volta       Arch = iota + 1
	Turing           // the oldest that CUDA 13 compiles for
	Ampere           // adds bfloat16, and pipelines with mma.sync and cp.async
	Hopper           // adds programmatic dependent launch
	HopperAlone      // adds wgmma, the tensor memory accelerator, clusters and setmaxnreg
)

// architectures has the lowest PTX version that will do for each, since a driver refuses one that is later than its own.
var architectures = [...]struct {
	capability int // ten times the compute capability
	version    string
}{Volta: {70, "7.0"}, Turing: {75, "7.0"}, Ampere: {80, "7.1"}, Hopper: {90, "7.8"}, HopperAlone: {90, "8.3"}}

// hopperAloneDriver is the first driver that takes PTX 8.3.
const hopperAloneDriver = 12030

func (a Arch) String() string {
	if a == HopperAlone {
		return "sm_90a"
	}
	return fmt.Sprint("sm_", architectures[a].capability)
}

// ArchFor returns the latest architecture that a GPU of the given compute capability runs under a driver's version, or zero.
func ArchFor(major, minor, driver int) Arch {
	capability, arch := 10*major+minor, Hopper
	if capability == architectures[HopperAlone].capability && driver >= hopperAloneDriver {
		return HopperAlone
	}
	for architectures[arch].capability > capability {
		arch--
	}
	return arch
}

// WarpSize is the number of lanes in a subgroup.
const WarpSize = 32

// warpgroup is the number of subgroups that run a wgmma.
const warpgroup = 4

// Pipelines describes those of an architecture's data centre GPU, the A100 or the H100, or is nil.
func Pipelines(arch Arch) *hardware.Pipelines {
	if arch < Ampere {
		return nil
	}
	p, team, rate := hardware.NewPipelines(hardware.Pipelines{SharedBytes: 163 << 10, Registers: 1 << 16}), 1, 1024
	if arch == HopperAlone {
		p.SetSharedBytes(227 << 10)
		p.CopiesTiles, p.MovesRegisters, p.Clusters, team, rate = true, true, true, warpgroup, 2048
	}
	p.Products = []hardware.ProductKind{
		{Type: dtype.Float16, Team: team, MultiplyAddsPerCycle: rate},
		{Type: dtype.BFloat16, Team: team, MultiplyAddsPerCycle: rate},
		{Type: dtype.Int8, Team: team, MultiplyAddsPerCycle: 2 * rate, OnlyAlongK: true},
		{Type: dtype.Uint8, Team: team, MultiplyAddsPerCycle: 2 * rate, OnlyAlongK: true},
		{Type: dtype.Float64, Team: 1, MultiplyAddsPerCycle: rate / 16},
	}
	return p
}

// Target describes to the compiler a GPU of the given architecture, with so many multiprocessors.
func Target(arch Arch, units int) *hardware.Target {
	t := hardware.New(hardware.Target{
		GPU: true, MaxLanes: 1024, Subgroup: WarpSize, SharedBytes: 48 << 10, Units: units,
		Matrices: Matrices(arch), Pipelines: Pipelines(arch), Float64: true, FusedFMA: true, ExactDivide: true,
	})
	t.Costs.RegisterBanks, t.Costs.StartsEarly = true, arch >= Hopper
	return t
}
