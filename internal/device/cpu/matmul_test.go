package cpu

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
)

// product is |left|·right + bias, or without fused, left·right.
type product struct {
	dtype           dtype.T
	batch, m, n, k  int
	turnLeft        bool // the operand is stored transposed
	turnRight       bool
	sharedRight     bool // among the batch
	fused           bool
	fixedRight      bool
	left, right, by []float64
}

func (p *product) String() string {
	s := fmt.Sprintf("%v %dx%dx%dx%d", p.dtype, p.batch, p.m, p.k, p.n)
	for i, set := range []bool{p.turnLeft, p.turnRight, p.sharedRight, p.fused, p.fixedRight} {
		if set {
			s += []string{" turnLeft", " turnRight", " sharedRight", " fused", " fixedRight"}[i]
		}
	}
	return s
}

func (p *product) rightBatch() int {
	if p.sharedRight {
		return 1
	}
	return p.batch
}

func (p *product) graph() *graph.Graph {
	var params []*graph.Node
	matrix := func(batch, rows, columns int, turned bool) *graph.Node {
		if turned {
			rows, columns = columns, rows
		}
		n := graph.NewParam(len(params), p.dtype, []int{batch, rows, columns})
		params = append(params, n)
		if turned {
			return n.SwapLast()
		}
		return n
	}
	bias, left := matrix(1, 1, p.n, false), matrix(p.batch, p.m, p.k, p.turnLeft)
	right := matrix(p.rightBatch(), p.k, p.n, p.turnRight).BroadcastTo(p.batch, p.k, p.n)
	result := left.MatMul(right)
	if p.fused {
		result = left.Apply(graph.Abs).MatMul(right).Add(bias.BroadcastTo(result.Shape...))
	}
	g := graph.New(params, []*graph.Node{result})
	if p.fixedRight {
		g.ConstParams = 1
	}
	g, _ = g.Lower()
	return g
}

// want is an element of the result. The operands are small integers, so every order of summing is exact.
func (p *product) want(b, i, j int) float64 {
	var sum float64
	for k := range p.k {
		l, r := i*p.k+k, k*p.n+j
		if p.turnLeft {
			l = k*p.m + i
		}
		if p.turnRight {
			r = j*p.k + k
		}
		x := p.left[b*p.m*p.k+l]
		if p.fused {
			x = max(x, -x)
		}
		sum += x * p.right[b%p.rightBatch()*p.k*p.n+r]
	}
	if p.fused {
		sum = p.dtype.Float(p.dtype.FromFloat(sum)) + p.by[j]
	}
	return p.dtype.Float(p.dtype.FromFloat(sum))
}

// uploadRandom makes a buffer of n values.
func uploadRandom(t testing.TB, d device.Device, dt dtype.T, n int, random func() float64) ([]float64, device.Buffer) {
	values, data := make([]float64, n), make([]byte, 0, n*dt.Size()+8)
	for i := range values {
		values[i] = random()
		data = binary.LittleEndian.AppendUint64(data, dt.FromFloat(values[i]))[:(i+1)*dt.Size()]
	}
	b, err := d.Upload(dt, []int{n}, data)
	if err != nil {
		t.Fatal(err)
	}
	return values, b
}

// load compiles a graph of one output, and takes over its inputs.
func load(t testing.TB, d device.Device, g *graph.Graph, in ...device.Buffer) (run func(result []byte), free func()) {
	program, err := d.Compile(t.Context(), g)
	if err != nil {
		t.Fatalf("%v: %v", g, err)
	}
	out := make([]device.Buffer, 1)
	run = func(result []byte) {
		if err := d.Launch(t.Context(), program, in, nil, out); err != nil {
			t.Fatalf("%v: %v", g, err)
		}
		defer d.Free(out[0])
		if err := d.Download(t.Context(), []device.Read{{Src: out[0], Dst: result}}); err != nil {
			t.Fatal(err)
		}
	}
	return run, func() {
		program.Release()
		for _, b := range in {
			d.Free(b)
		}
	}
}

// expect runs a program twice, since the first run also does the work on constants, and checks every element.
func expect(t *testing.T, what any, run func(result []byte), dt dtype.T, size int, want func(at int) float64) {
	result := make([]byte, dt.Bytes(size), dt.Bytes(size)+8)
	run(result)
	run(result)
	for at := range size {
		if got := dt.Float(binary.LittleEndian.Uint64(result[at*dt.Size():][:8]) & dt.Mask()); got != want(at) {
			t.Fatalf("%+v: element %d is %v, want %v", what, at, got, want(at))
		}
	}
}

func smallIntegers(rng *rand.Rand) func() float64 {
	return func() float64 { return float64(rng.IntN(7) - 3) }
}

// prepare uploads random operands, and returns a function that multiplies them.
func (p *product) prepare(
	t testing.TB, d device.Device, random func() float64,
) (multiply func(result []byte), free func()) {
	var by, left, right device.Buffer
	p.by, by = uploadRandom(t, d, p.dtype, p.n, random)
	p.left, left = uploadRandom(t, d, p.dtype, p.batch*p.m*p.k, random)
	p.right, right = uploadRandom(t, d, p.dtype, p.rightBatch()*p.k*p.n, random)
	return load(t, d, p.graph(), by, left, right)
}

func (p *product) check(t *testing.T, d device.Device, rng *rand.Rand) {
	multiply, free := p.prepare(t, d, smallIntegers(rng))
	defer free()
	expect(t, p, multiply, p.dtype, p.batch*p.m*p.n, func(at int) float64 { return p.want(at/p.n/p.m, at/p.n%p.m, at%p.n) })
}

func randomProduct(rng *rand.Rand, work int) *product {
	sizes := []int{1, 1, 2, 3, 4, 5, 7, 8, 10, 16, 31, 33, 64, 65, 130, 200, 256, 271, 530, 1100, 4200, 40000}
	types := []dtype.T{dtype.Float32, dtype.Float32, dtype.Float32, dtype.Float64, dtype.Float16, dtype.Int32, dtype.Int64}
	size, flip := func() int { return sizes[rng.IntN(len(sizes))] }, func() bool { return rng.IntN(2) == 0 }
	for {
		p := &product{
			dtype: types[rng.IntN(len(types))], batch: max(1, rng.IntN(8)-4), m: size(), n: size(), k: size(),
			turnLeft: flip(), turnRight: flip(), sharedRight: flip(), fused: flip(), fixedRight: rng.IntN(4) == 0,
		}
		if p.batch*p.m*max(p.n, 8)*max(p.k, 8) <= work {
			return p
		}
	}
}

// onEachProcessor tests the schedule for each kind of processor: this one's natively, and the others' in the
// interpreter. Those get fewer cases.
func onEachProcessor(t *testing.T, cases int, test func(t *testing.T, d device.Device, rng *rand.Rand, i int)) {
	simd := func(bytes, registers int) engine {
		return interpreter(hardware.New(hardware.Target{
			MaxLanes: bytes / 4, Subgroup: bytes / 4, VectorBytes: bytes, Registers: registers, Float64: true, ExactDivide: true,
		}))
	}
	for name, e := range map[string]engine{
		"host": chooseEngine(false), "portable": chooseEngine(true),
		"64x32": simd(64, 32), "32x16": simd(32, 16), "16x32": simd(16, 32),
	} {
		t.Run(name, func(t *testing.T) {
			d := newDevice(e, device.Info{}, device.Config{Guard: true})
			defer func() { _ = d.Close() }()
			rng, cases := rand.New(rand.NewPCG(2, uint64(name[0]))), cases
			if testing.Short() {
				cases /= 35
			} else if name != "host" {
				cases /= 10
			}
			for i := range cases {
				test(t, d, rng, i)
			}
		})
	}
}

func TestMatmul(t *testing.T) {
	onEachProcessor(t, 700, func(t *testing.T, d device.Device, rng *rand.Rand, i int) {
		work := 1 << 20
		if i%25 == 24 {
			work = 1 << 25
		}
		randomProduct(rng, work).check(t, d, rng)
	})
}

func TestResultsDoNotDependOnThreads(t *testing.T) {
	for _, p := range []*product{{m: 150, n: 170, k: 300}, {m: 1, n: 1, k: 1 << 19}, {m: 2, n: 300, k: 3000}} {
		p.dtype, p.batch = dtype.Float32, 1
		var results [][]byte
		for _, threads := range []int{1, 2, 5} {
			withProcs(t, threads)
			multiply, _ := p.prepare(t, open(t, false, device.Config{}), rand.New(rand.NewPCG(1, 1)).NormFloat64)
			results = append(results, make([]byte, 4*p.m*p.n))
			multiply(results[len(results)-1])
		}
		if len(slices.CompactFunc(results, slices.Equal)) != 1 {
			t.Errorf("%v: the results differ", p)
		}
	}
}

func BenchmarkMatmul(b *testing.B) {
	for _, p := range []*product{
		{m: 16, n: 16, k: 16}, {m: 64, n: 64, k: 64}, {m: 64, n: 10, k: 128}, {m: 128, n: 128, k: 128}, {m: 256, n: 256, k: 256},
		{m: 512, n: 512, k: 512}, {m: 1024, n: 1024, k: 1024}, {m: 2048, n: 2048, k: 2048}, {m: 1000, n: 1001, k: 1003},
		{m: 512, n: 512, k: 512, dtype: dtype.Float64}, {m: 2048, n: 2048, k: 2048, dtype: dtype.Float64},
		{m: 1024, n: 1024, k: 1024, dtype: dtype.Float16},
		{m: 1024, n: 1024, k: 1024, turnLeft: true}, {m: 1024, n: 1024, k: 1024, turnRight: true},
		{m: 1, n: 4096, k: 4096}, {m: 1, n: 4096, k: 4096, turnRight: true}, {m: 4096, n: 1, k: 4096},
		{m: 8, n: 4096, k: 4096}, {m: 8, n: 4096, k: 4096, turnRight: true}, {m: 4096, n: 8, k: 4096},
		{m: 32, n: 2048, k: 2048}, {m: 32, n: 2048, k: 2048, turnRight: true}, {m: 32, n: 2048, k: 2048, fixedRight: true},
		{m: 64, n: 2048, k: 2048}, {m: 2048, n: 2048, k: 16}, {m: 64, n: 64, k: 65536, turnLeft: true},
		{batch: 64, m: 128, n: 128, k: 64, turnRight: true}, {batch: 10000, m: 8, n: 8, k: 8}, {batch: 10000, m: 4, n: 4, k: 4},
	} {
		p.dtype, p.batch = cmp.Or(p.dtype, dtype.Float32), max(p.batch, 1)
		b.Run(p.String(), func(b *testing.B) {
			multiply, _ := p.prepare(b, open(b, false, device.Config{}), rand.Float64)
			multiply(nil)
			best := time.Hour
			for b.Loop() {
				start := now()
				multiply(nil)
				best = min(best, now()-start)
			}
			b.ReportMetric(2*float64(p.batch*p.m*p.n*p.k)/float64(best), "best-GFLOP/s")
		})
	}
}
