package portable

import (
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

func TestPipelinedKernelsRunAndNeedEveryWait(t *testing.T) {
	for _, named := range kerneltest.PipelineTargets {
		t.Run(named.Name, func(t *testing.T) {
			run := runner(&named.Target)
			kerneltest.RunPipelines(t, &named.Target, func(k *kernel.Kernel, groups int, buffers [][]byte, params []uint64) error {
				kerneltest.NeedsEveryWait(t, k, func(k *kernel.Kernel) error { return run(k, groups, buffers, params) })
				return run(kernel.Optimise(k), groups, buffers, params)
			})
		})
	}
}

// sketch is a kernel of four subgroups for the H100. Each barrier takes one arrival, and the tensor is eight lines of the input.
type sketch struct {
	*kernel.Builder
	in, shared kernel.MemID
	tensor     int
}

func (s sketch) int(n int) kernel.Value { return s.Int(dtype.Int32, n) }
func (s sketch) arrive(barrier int)     { s.Arrive(s.int(barrier), 0) }
func (s sketch) await(barrier, p int)   { s.Await(s.int(barrier), s.int(p)) }
func (s sketch) load(at int)            { s.Load(s.shared, s.int(at), kernel.None) }
func (s sketch) store()                 { s.Store(s.shared, s.Lane(), kernel.None, s.Convert(dtype.Float32, s.Lane())) }
func (s sketch) copyTile(at, column int) {
	s.CopyTile(s.shared, s.int(at), s.int(0), s.tensor, s.int(column), s.int(0))
}

func (s sketch) copyVec() {
	at := s.Op(kernel.Mul, s.Lane(), s.int(8))
	s.Emit(kernel.Instr{Op: kernel.CopyVec, Imm: uint64(s.shared) | uint64(s.in)<<32, Args: []kernel.Value{at, kernel.None, at}})
}

// roles gives the first few subgroups one each.
func (s sketch) roles(roles ...func()) {
	for i, role := range roles {
		s.If(s.Op(kernel.Eq, s.Op(kernel.Div, s.Lane(), s.int(32)), s.int(i)), role)
	}
}

func (s sketch) sums() (sums []kernel.Value) {
	for range 8 {
		sums = append(sums, s.Var(s.Float(dtype.Float32, 0)))
	}
	return sums
}

// multiply starts a product whose left operand is a Pack or, if that is None, in shared memory.
func (s sketch) multiply(pack, right kernel.Value, sums []kernel.Value) {
	f, left := kernel.Factor{Mem: s.shared, AlongK: true, Lines: 64}, []kernel.Value{s.int(0)}
	if pack != kernel.None {
		left = []kernel.Value{pack, pack, pack, pack}
	}
	shape := kernel.ProductShape{Type: dtype.Float16, Team: 4, Rows: 64, Columns: 16, Depth: 16, Left: f, Right: f, FromRegisters: pack != kernel.None}
	s.Product(shape, left, right, sums)
}

func runSketch(target string, write func(sketch)) error {
	s := sketch{Builder: kernel.NewBuilder("sketch", 128)}
	s.in = s.Declare(kernel.Mem{Type: dtype.Float16})
	s.shared = s.Declare(kernel.Mem{Space: kernel.Shared, Type: dtype.Float16, Len: 64 * 64, Swizzled: true})
	s.DeclareBarriers(2, 1)
	param := func() int { return int(s.DeclareParam(dtype.Int64)) }
	s.tensor = s.DeclareMap(kernel.TensorMap{Source: s.in, Lines: 8, Offset: param(), Sizes: []int{param(), param()}, Strides: []int{param()}})
	write(s)
	k := s.Finish().Verified("sketching")
	return runner(kerneltest.Target(target))(k, max(k.Cluster, 1), [][]byte{make([]byte, 1024)}, []uint64{0, 64, 8, 64})
}

func TestMistakesInPipelinesAreErrors(t *testing.T) {
	for want, write := range map[string]func(s sketch){
		"reads m1[0], which subgroup 0 writes":           func(s sketch) { s.roles(s.store, func() { s.load(0) }) },
		"overwrites m1[32], which subgroup 0 reads":      func(s sketch) { s.roles(func() { s.load(32) }, s.store) },
		"which another lane of the subgroup writes":      func(s sketch) { s.roles(func() { s.store(); s.load(0) }) },
		"which a copy for barrier 0 writes":              func(s sketch) { s.roles(func() { s.copyTile(0, 0); s.arrive(0); s.load(0) }) },
		"which a copy by subgroup 0 writes":              func(s sketch) { s.roles(func() { s.copyVec(); s.arrive(0); s.await(0, 0); s.load(0) }) },
		"overwrites m1[0], which a product of subgroup":  func(s sketch) { s.multiply(kernel.None, s.int(0), s.sums()); s.roles(s.store) },
		"m1[4096:4097] is out of range":                  func(s sketch) { s.load(4096) },
		"m1[-512:0] is out of range":                     func(s sketch) { s.copyTile(-512, 0) },
		"m1[4096:4112] is out of range":                  func(s sketch) { s.multiply(kernel.None, s.int(3584), s.sums()) },
		"index 64 is misaligned":                         func(s sketch) { s.copyTile(64, 0) },
		"first coordinate 4 is misaligned":               func(s sketch) { s.copyTile(0, 4) },
		"the operand's index 16 is misaligned":           func(s sketch) { s.multiply(kernel.None, s.int(16), s.sums()) },
		"barrier 2 is out of range":                      func(s sketch) { s.arrive(2) },
		"2 is no parity":                                 func(s sketch) { s.await(0, 2) },
		"copies by subgroup 0 in flight":                 func(s sketch) { s.roles(func() { s.copyVec(); s.Arrive(s.int(0), kernel.AfterCopies) }) },
		"copies for barrier 0 in flight":                 func(s sketch) { s.roles(func() { s.copyTile(0, 0); s.arrive(0) }) },
		"products of subgroup 0 in flight":               func(s sketch) { s.multiply(kernel.None, s.int(0), s.sums()); s.AwaitProducts(1) },
		"for phase 0 of barrier 1 to end, in which 0 of": func(s sketch) { s.roles(func() { s.await(1, 0); s.arrive(0) }, func() { s.await(0, 0); s.arrive(1) }) },
		"for the rest of its team":                       func(s sketch) { s.roles(func() { s.multiply(kernel.None, s.int(0), s.sums()) }) },
		"no Await before it has seen phase 0 end":        func(s sketch) { s.roles(func() { s.arrive(0); s.arrive(0) }) },
		"ends without subgroup 0, which copies":          func(s sketch) { s.roles(func() { s.copyTile(0, 0) }, func() { s.arrive(0) }) },
		"already arrived in phase 0 of barrier 2":        func(s sketch) { s.arrive(s.DeclareBarriers(1, 2)); s.arrive(2) },
		"lanes disagree":                                 func(s sketch) { s.Arrive(s.Op(kernel.And, s.Lane(), s.int(1)), 0) },
		"only some of the subgroup's lanes":              func(s sketch) { s.If(s.Op(kernel.Lt, s.Lane(), s.int(1)), func() { s.arrive(0) }) },
		"a Barrier of the whole group":                   func(s sketch) { s.Barrier() },
		"registers are set once":                         func(s sketch) { s.Registers(40); s.Registers(48) },
		"as its three neighbours do":                     func(s sketch) { s.roles(func() { s.Registers(40) }) },
		"its registers grow":                             func(s sketch) { s.Registers(256) },
		"the team disagrees": func(s sketch) {
			s.multiply(kernel.None, s.Op(kernel.Mul, s.Op(kernel.Div, s.Lane(), s.int(32)), s.int(512)), s.sums())
		},
		// Whichever of the two runs first.
		"two phases ahead of subgroup 1": func(s sketch) {
			s.roles(func() { s.arrive(0); s.await(0, 0); s.arrive(0) }, func() { s.await(0, 0) })
		},
		"two phases ahead of subgroup 0": func(s sketch) {
			s.roles(func() { s.await(0, 1) }, func() { s.arrive(0) })
		},
		"(get v2): v2 belongs to a product": func(s sketch) {
			sums := s.sums()
			s.multiply(kernel.None, s.int(0), sums)
			s.Get(sums[0])
		},
		"(pack float16 v15 v15): v16 belongs to a product": func(s sketch) {
			sums := s.sums()
			s.For(s.int(0), s.int(2), s.int(1), func(i kernel.Value) {
				x := s.Convert(dtype.Float32, s.Op(kernel.Add, i, i))
				s.multiply(s.Pack(dtype.Float16, x, x), s.int(0), sums)
			})
			s.AwaitProducts(0)
		},
	} {
		t.Run(want, func(t *testing.T) { expect.Error(t, runSketch("Hopper", write), nil, want) })
	}
}

// inCluster has two groups multicast a tile twice. Their second subgroups read each, and release it in the given way.
func inCluster(release uint64, copiers int) func(sketch) {
	return func(s sketch) {
		s.DeclareCluster(2)
		empty := s.DeclareBarriers(1, 1+int(release/kernel.AtCluster))
		tensor := s.DeclareMap(kernel.TensorMap{Source: s.in, Lines: 16, Sizes: []int{1, 2}, Strides: []int{3}, Multicast: true})
		fill := func() {
			s.If(s.Op(kernel.Lt, s.Group(), s.int(copiers)), func() { s.CopyTile(s.shared, s.int(0), s.int(0), tensor, s.int(0), s.int(0)) })
			s.arrive(0)
		}
		read := func(parity int) { s.await(0, parity); s.load(0); s.load(15 * 64) }
		s.roles(func() { fill(); s.await(empty, 0); fill() }, func() { read(0); s.Arrive(s.int(empty), release); read(1) })
	}
}

func TestAMulticastWaitsForTheReadersOfEveryGroup(t *testing.T) {
	expect.OK(t, runSketch("Hopper", inCluster(kernel.AtCluster, 2)))
	expect.Error(t, runSketch("Hopper", inCluster(0, 2)), nil, "no Await before it has seen phase 0 end")
	expect.Error(t, runSketch("Hopper", inCluster(kernel.AtCluster, 1)), nil, "deadlock")
	expect.Error(t, runSketch("Hopper", func(s sketch) {
		s.DeclareCluster(2)
		s.roles(func() { s.Arrive(s.int(s.DeclareBarriers(1, 2)), kernel.AtCluster) })
	}), nil, "another group's arrival at barrier 2 in flight")
	expect.Error(t, runSketch("Ampere", func(s sketch) { s.DeclareCluster(2) }), nil, "lacks clusters")
}

func TestAPipelineKeepsToItsTarget(t *testing.T) {
	expect.Error(t, runSketch("a large GPU", sketch.store), nil, "no pipelines")
	expect.Error(t, runSketch("Ampere", func(s sketch) { s.copyTile(0, 0) }), nil, "lacks CopyTile")
	expect.Error(t, runSketch("Ampere", func(s sketch) { s.multiply(kernel.None, s.int(0), s.sums()) }), nil, "has no product")
}

func TestOrderPassesThroughOtherSubgroups(t *testing.T) {
	expect.OK(t, runSketch("Hopper", func(s sketch) {
		s.roles(func() { s.await(1, 0); s.load(0) }, func() { s.await(0, 0); s.arrive(1) }, func() { s.copyTile(0, 0); s.arrive(0) })
	}))
}

func TestLanesOfAPipelineMayStoreOneValue(t *testing.T) {
	expect.OK(t, runSketch("Hopper", func(s sketch) {
		s.roles(func() { s.Store(s.shared, s.int(0), kernel.None, s.Float(dtype.Float32, 1)); s.load(0) })
	}))
}
