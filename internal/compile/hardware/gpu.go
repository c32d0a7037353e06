package hardware

// Costs is the model of a GPU by which its schedules are chosen.
type Costs struct {
	GroupLanes   int // in a group, unless a schedule needs more
	AccessBytes  int // that a lane should load or store at once
	LanesPerUnit int // that hide a unit's latencies

	MultiplyAddsPerCycle int // of a unit, in float32
	BytesPerCycle        int // between a unit and memory
	WaveCycles           int // to start and end the groups that are resident on a unit
	LaunchCycles         int

	Float64Slowdown int // how many times slower than float32 the GPU may compute float64

	RegisterBanks bool // a multiply-add is slower if its operands' registers share a bank
	StartsEarly   bool // a launch may start before the one before it has ended, and has AwaitLaunch and Prefetch

	// OverlapBytes is the memory that a plan may spend so that independent launches need not wait for one another.
	// Launches with larger results fill the device by themselves.
	OverlapBytes int
}

// ConsumerFloat64Slowdown is that of consumer GPUs. Vulkan does not tell a GPU's own, so it is assumed of all.
const ConsumerFloat64Slowdown = 64

// usualCosts were measured on an NVIDIA H200, as were the times of the tiles.
var usualCosts = Costs{
	GroupLanes: 256, AccessBytes: 16, LanesPerUnit: 512,
	MultiplyAddsPerCycle: 128, BytesPerCycle: 16, WaveCycles: 400, LaunchCycles: 5500,
	Float64Slowdown: ConsumerFloat64Slowdown, OverlapBytes: 8 << 20,
}

// Tiles lists the tiles that a GPU's matmul and attention kernels choose from.
type Tiles struct {
	Register []TileClass // for sums in the lanes' registers
	Matrix   []TileClass // for tensor cores. Their sizes count matrices, not elements

	Attention []AttentionClass // for sums in registers, by rising MaxColumns

	// MatrixAttention is for tensor cores, tallest first. Down counts matrices and OwnKeys vectors of 16 bytes.
	// Across and Apart follow from the shape of the matrices, and a zero Span is one matrix.
	MatrixAttention []AttentionTile
}

// Tile is the part of a matmul that one group computes.
type Tile struct {
	Sides  [2]int // rows and columns
	Depth  int    // of one step along k
	Own    [2]int // the results of one lane or, with tensor cores, of one subgroup
	Stages int    // copies in shared memory. Two is double buffering, with one barrier for each step instead of two
	Slices int    // sets of lanes that each take a part of every step, and add their sums at the end (sliced-K)
}

// TileClass is some tiles of about one speed, the likeliest first. Its times are in parts of what a unit
// would take for the tile's multiply-adds at its float32 peak.
type TileClass struct {
	Tiles    []Tile
	Resident int     // groups that a unit has room for
	Busy     float64 // the time for which a group keeps the unit from others
	Waiting  float64 // the further time that the resident groups take together
}

// AttentionTile is how a group's lanes share a tile of scores. They form a grid, whose lines each lie within a subgroup.
// Each line has its own query rows, and its lanes divide the keys, and the columns of the result, among them.
type AttentionTile struct {
	Down, Across     int // lanes
	Apart            int // from one lane of a line to the next
	OwnRows, OwnKeys int // of one lane
	Depth            int // features in a step of Q·Kᵀ
	Span             int // keys in a step of P·V
}

// AttentionClass lists the tiles to try for values of up to MaxColumns.
// The last is for work too small to fill the device, where few steps matter most.
type AttentionClass struct {
	MaxColumns int
	Tiles      []AttentionTile
}
