package kernel

// Target describes a device to the compiler, which knows none by name.
type Target struct {
	// GPU says that a group's lanes are threads, and that many thousands are needed to fill the device.
	// Otherwise they are the lanes of one vector, and a group should be worth some microseconds
	// and never much more than a millisecond.
	GPU bool

	MaxLanes int // per group. On a CPU, the 32-bit lanes of a vector; Lanes may be any power of two up to it
	Subgroup int // lanes that ShuffleXor spans; MaxLanes on a CPU

	// VectorBytes is the width of a CPU's vector registers, and Registers their number.
	// Both are zero on a GPU and for an interpreter.
	VectorBytes, Registers int

	SharedBytes int // per group
	Units       int // a GPU's multiprocessors. Zero on a CPU, whose results may not depend on its threads

	// MaxIterations bounds the iterations of all of one lane's loops together; zero is no bound.
	MaxIterations int

	Matrices []MatrixShape // the cooperative products that are worth using

	Float64     bool
	FusedFMA    bool // Fma rounds once
	ExactDivide bool // float Div and Sqrt are correctly rounded; if not, they are only as good as Vulkan demands
	Scales      bool // there is a Scale
	FlushesTiny bool // float32 subnormals may be read or written as zero

	FlushesTiny64 bool // and float64 ones too
}

// SlowFloat64 is how many times slower than float32 a GPU may compute float64. Consumer GPUs do, and no driver tells.
const SlowFloat64 = 64
