package hardware

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Pipelines describes a GPU that runs pipelined kernels, in which some subgroups copy tiles to shared memory while
// others multiply them. It has the kernel IR's phase barriers, swizzled arrays, CopyVec and Product, and subgroups of 32 lanes.
type Pipelines struct {
	SharedBytes int // that such a kernel may have
	Registers   int // of 32 bits, that a unit divides among its lanes

	CopiesTiles    bool // it has CopyTile
	MovesRegisters bool // it has Registers
	Clusters       bool // its groups can form clusters of two

	Products []ProductKind

	// The longest heads of the pipelined kernels for attention and for its gradient. Zero means that there is no such kernel.
	AttentionHead, AttentionGradHead int

	Tiles          []PipelineTile
	AttentionTiles []PipelineAttentionTile
	Costs          PipelineCosts
}

// PipelineTile is the part of a matmul that a pipelined group computes at a time.
type PipelineTile struct {
	Team  int    // it is for products by so many subgroups
	Sides [2]int // rows and columns
	Teams [2]int // that share it, down and across
	Turns int    // sets of those teams. Each has a tile of its own, and runs its epilogue while another multiplies

	// Pair, unless it is zero, has the two groups of a cluster take adjacent tiles, and share the copy of an operand.
	Pair Pairing

	Busy float64 // its time, in parts of what the tensor cores would take at their peak
}

// Pairing is where the tile of a cluster's second group lies.
type Pairing int

// The places. A pair that is one above the other shares the right operand.
const (
	Below Pairing = 1 + iota
	Beside
)

// PipelineAttentionTile is the scores that a pipelined group works on at a time. Each subgroup owns 16 queries or keys.
type PipelineAttentionTile struct {
	Team, Teams int
	Met         int // the keys or queries that those meet
	Busy        float64
}

// PipelineCosts is the model by which a tile is chosen.
type PipelineCosts struct {
	BytesPerCycle float64 // that a unit copies to shared memory
	StartCycles   float64 // until the first stage is full
	PanelCycles   float64 // that a subgroup waits for each 16 lines of results
	ResultCost    float64 // of storing a result, in the units of a fused expression's cost
	JoinCycles    float64 // of a launch that adds up partial results

	CachedBytes int // operands that are larger come from memory, and not from the cache

	// The cache is read in sectors. Lines that start within one take so many times as long to copy.
	SectorBytes int
	Straddling  float64
}

// NewPipelines completes a description with the tiles and the costs, which were measured on an NVIDIA H200.
func NewPipelines(p Pipelines) *Pipelines {
	p.Tiles, p.AttentionTiles = pipelineTiles, pipelineAttentionTiles
	p.SetSharedBytes(p.SharedBytes)
	p.Costs = PipelineCosts{
		BytesPerCycle: 52, StartCycles: 2500, PanelCycles: 300, ResultCost: 4, JoinCycles: 3500,
		CachedBytes: 8 << 20, SectorBytes: 32, Straddling: 1.5,
	}
	return &p
}

// SetSharedBytes also sets the longest heads, which depend on that. No GPU with pipelines has less than 99 KiB.
func (p *Pipelines) SetSharedBytes(n int) {
	p.SharedBytes, p.AttentionHead, p.AttentionGradHead = n, 256, 256
	if n < 128<<10 {
		p.AttentionGradHead = 128
	}
}

var pipelineTiles = []PipelineTile{
	{Team: 4, Sides: [2]int{128, 256}, Teams: [2]int{2, 1}, Turns: 1, Busy: 1.1},
	{Team: 4, Sides: [2]int{256, 128}, Teams: [2]int{2, 1}, Turns: 1, Busy: 1.12},
	{Team: 4, Sides: [2]int{128, 192}, Teams: [2]int{2, 1}, Turns: 1, Busy: 1.14},
	{Team: 4, Sides: [2]int{128, 128}, Teams: [2]int{1, 1}, Turns: 2, Busy: 1.2},
	{Team: 4, Sides: [2]int{128, 128}, Teams: [2]int{2, 1}, Turns: 1, Busy: 1.2},
	{Team: 4, Sides: [2]int{128, 64}, Teams: [2]int{1, 1}, Turns: 2, Busy: 1.5},
	{Team: 4, Sides: [2]int{128, 64}, Teams: [2]int{2, 1}, Turns: 1, Busy: 1.5},
	{Team: 4, Sides: [2]int{64, 128}, Teams: [2]int{1, 2}, Turns: 1, Busy: 1.5},
	{Team: 4, Sides: [2]int{64, 64}, Teams: [2]int{1, 1}, Turns: 1, Busy: 1.5},

	{Team: 4, Sides: [2]int{128, 256}, Teams: [2]int{2, 1}, Turns: 1, Pair: Below, Busy: 1.15},
	{Team: 4, Sides: [2]int{256, 128}, Teams: [2]int{2, 1}, Turns: 1, Pair: Beside, Busy: 1.17},
	{Team: 4, Sides: [2]int{128, 192}, Teams: [2]int{2, 1}, Turns: 1, Pair: Below, Busy: 1.19},
	{Team: 4, Sides: [2]int{128, 128}, Teams: [2]int{1, 1}, Turns: 2, Pair: Below, Busy: 1.27},

	{Team: 1, Sides: [2]int{128, 128}, Teams: [2]int{4, 2}, Turns: 1, Busy: 1.15},
	{Team: 1, Sides: [2]int{128, 64}, Teams: [2]int{4, 1}, Turns: 1, Busy: 1.3},
	{Team: 1, Sides: [2]int{64, 64}, Teams: [2]int{4, 1}, Turns: 1, Busy: 1.6},
}

// ProductKind is a way in which tensor cores run the kernel IR's Product.
type ProductKind struct {
	Type dtype.T // of both operands

	// Team is the number of subgroups that multiply together. NVIDIA calls four of them a warpgroup.
	Team int

	OnlyAlongK           bool // the operands' lines must run along k
	MultiplyAddsPerCycle int  // of a unit
}

// Product returns how the target multiplies operands of type t in a pipelined kernel, if it does.
func (t *Target) Product(dt dtype.T) (kind ProductKind, ok bool) {
	if t.Pipelines == nil {
		return kind, false
	}
	at := slices.IndexFunc(t.Pipelines.Products, func(k ProductKind) bool { return k.Type == dt })
	if at < 0 {
		return kind, false
	}
	return t.Pipelines.Products[at], true
}

// LaneRegisters is how many each lane has, in a group of so many that has a unit to itself.
func (p *Pipelines) LaneRegisters(lanes int) int {
	const most, unit, together = 255, 8, 128 // a unit has four parts, each with its own registers and subgroups
	return min(p.Registers/ints.RoundUp(lanes, together), most) / unit * unit
}

var pipelineAttentionTiles = []PipelineAttentionTile{
	{Team: 4, Teams: 3, Met: 128, Busy: 1.3},
	{Team: 4, Teams: 2, Met: 128, Busy: 1.4},
	{Team: 4, Teams: 2, Met: 64, Busy: 1.6},
	{Team: 4, Teams: 2, Met: 32, Busy: 2},
	{Team: 4, Teams: 1, Met: 128, Busy: 2},
	{Team: 4, Teams: 1, Met: 64, Busy: 2.3},
	{Team: 4, Teams: 1, Met: 32, Busy: 3},

	{Team: 1, Teams: 8, Met: 64, Busy: 1.6},
	{Team: 1, Teams: 8, Met: 32, Busy: 1.9},
	{Team: 1, Teams: 4, Met: 64, Busy: 2.2},
	{Team: 1, Teams: 4, Met: 32, Busy: 2.5},
	{Team: 1, Teams: 2, Met: 32, Busy: 4},
}
