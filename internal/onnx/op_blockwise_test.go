package onnx_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	ir "github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// nBits is a MatMulNBits. Its zero points are absent, packed in bytes, or floats.
type nBits struct {
	k, n, bits, block, level int
	zeros                    dtype.T
}

// model returns the node with seeded weights, and those as [n k].
func (c nBits) model() (proto, []float64) {
	net, blocks := newNetwork(dtype.Float32), ints.CeilDiv(c.k, c.block)
	draw := func(count int) []float64 {
		codes := make([]float64, count)
		for i := range codes {
			codes[i] = float64(net.rng.IntN(1 << c.bits))
		}
		return codes
	}
	packed := func(codes []float64, shape ...int) string {
		var bytes []float64
		for row := range slices.Chunk(codes, len(codes)/c.n) {
			for fields := range slices.Chunk(row, 8/c.bits) {
				bytes = append(bytes, 0)
				for i, code := range fields {
					bytes[len(bytes)-1] += math.Ldexp(code, i*c.bits)
				}
			}
		}
		return net.tensor(dtype.Uint8, 2, bytes, append(shape, len(bytes)/ir.Size(shape))...)
	}
	codes, scales, zeros := draw(c.n*blocks*c.block), draw(c.n*blocks), draw(c.n*blocks)
	for i := range scales {
		scales[i] = (scales[i] - 1.5) / 64
	}
	inputs := []string{"x", packed(codes, c.n, blocks), net.tensor(dtype.Float32, 1, scales, len(scales))}
	switch c.zeros {
	case dtype.Uint8:
		inputs = append(inputs, packed(zeros, c.n))
	case dtype.Float32:
		inputs = append(inputs, net.tensor(dtype.Float32, 1, zeros, c.n, blocks))
	default:
		zeros = slices.Repeat([]float64{math.Ldexp(1, c.bits-1)}, len(zeros))
	}
	weights := make([]float64, c.n*c.k)
	for i := range weights {
		block := i/c.k*blocks + i%c.k/c.block
		weights[i] = (codes[block*c.block+i%c.k%c.block] - zeros[block]) * scales[block]
	}
	return net.model(net.op("com.microsoft.MatMulNBits", strings.Join(inputs, " "), c.attributes()...)), weights
}

func (c nBits) attributes() (attributes []proto) {
	for name, value := range map[string]int{"K": c.k, "N": c.n, "bits": c.bits, "block_size": c.block, "accuracy_level": c.level} {
		attributes = append(attributes, sub(5, text(1, name), integer(3, value)))
	}
	return attributes
}

// rounded is a row in the 8-bit steps of each block.
func (c nBits) rounded(row []float32) (out []float32) {
	for block := range slices.Chunk(row, c.block) {
		step := max(slices.Max(block), -slices.Min(block)) / 127
		for _, x := range block {
			if step > 0 {
				x = float32(math.RoundToEven(float64(x/step))) * step
			}
			out = append(out, x)
		}
	}
	return out
}

func (c nBits) check(t *testing.T, d *axle.Device, rowCounts ...int) {
	file, weights := c.model()
	m, r := load(t, d, file), rand.New(rand.NewPCG(5, 6))
	target := composite.Target(d)
	for _, rows := range rowCounts {
		x := make([]float32, rows*c.k)
		for i := c.block; i < len(x); i++ { // the first block is zeros
			x[i] = float32(r.NormFloat64())
		}
		scope := axle.NewScope()
		got := devicetest.Read[float32](t, expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": scope.Track(axle.FromSlice(d, x, 1, rows, c.k))}))["y"])
		scope.Close()
		for i := range rows {
			row := x[i*c.k:][:c.k]
			if c.level == 4 && target.Dots != hardware.NoDots {
				row = c.rounded(row)
			}
			for j := range c.n {
				var want, size float64
				for k, v := range row {
					want, size = want+float64(v)*weights[j*c.k+k], size+math.Abs(float64(v)*weights[j*c.k+k])
				}
				if y := float64(got[i*c.n+j]); !(math.Abs(y-want) <= 2e-6*size) {
					t.Fatalf("element [%d %d] of %d rows is %v, want %v", i, j, rows, y, want)
				}
			}
		}
	}
}

func TestMatMulNBitsOnEachCPU(t *testing.T) {
	for _, c := range []nBits{
		{k: 96, n: 128, bits: 4, block: 32}, {k: 71, n: 70, bits: 4, block: 16, zeros: dtype.Uint8},
		{k: 256, n: 64, bits: 8, block: 128, zeros: dtype.Uint8}, {k: 80, n: 3, bits: 2, block: 16, zeros: dtype.Float32},
	} {
		for _, c.level = range []int{0, 4} {
			t.Run(fmt.Sprint(c), func(t *testing.T) {
				c.check(t, devicetest.Open(t, "cpu"), 1, 2, 3, 7, 24, 25, 90)
				for _, name := range []string{"AVX-512", "AVX2", "NEON"} {
					c.check(t, devicetest.Simulate(t, kerneltest.Target(name)), 1, 7)
				}
			})
		}
	}
}

func TestBlocksOfWeightsAreStoredOnce(t *testing.T) {
	for _, level := range []int{0, 4} {
		c, d := nBits{k: 512, n: 512, bits: 4, block: 32, level: level}, devicetest.Open(t, "cpu")
		c.check(t, d, 1, 30)
		if live, weights := d.Stats().BytesLive, int64(c.k*c.n*5/8); live > weights+weights/8 {
			t.Errorf("at level %d, %d bytes are live for weights of %d", level, live, weights)
		}
	}
}

func TestMatMulNBitsUnderGradAndMap(t *testing.T) {
	c, d := nBits{k: 64, n: 64, bits: 4, block: 32, level: 4}, devicetest.Open(t, "cpu")
	file, weights := c.model()
	m := load(t, d, file)
	apply := func(in ...*axle.Tensor) []*axle.Tensor {
		return []*axle.Tensor{expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": in[0]}))["y"]}
	}
	x := axle.Arange(d, axle.Float32, 6*c.k).Sin().Reshape(3, 2, c.k)
	expect.Same(t, devicetest.Read[float32](t, axle.Map(apply)(x)[0]), devicetest.Read[float32](t, apply(x)[0]))

	_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return apply(in...)[0].Slice(-1, 0, 1).Sum() }, x)
	for i, g := range devicetest.Read[float32](t, grads[0]) {
		expect.Same(t, float64(g), weights[i%c.k])
	}
}

func TestMatMulNBitsOfNoRowsBetweenOthers(t *testing.T) {
	c, d := nBits{k: 32, n: 8, bits: 4, block: 32}, devicetest.Open(t, "cpu")
	file, weights := c.model()
	for _, rowCounts := range [][]int{{0, 1}, {1, 0}} {
		m := load(t, d, file)
		for _, rows := range rowCounts {
			first := axle.Full(d, axle.Float32, 1, rows, 1).Pad(1, 0, c.k-1, 0)
			y := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": first}))["y"]
			expect.Same(t, y.Shape(), []int{rows, c.n})
			for j, got := range devicetest.Read[float32](t, y) {
				expect.Same(t, float64(got), weights[j*c.k])
			}
		}
	}
}

func TestBlocksOfWeightsWithHalfScalesAreStoredOnce(t *testing.T) {
	const k, n, block = 512, 512, 32
	net, d := newNetwork(dtype.Float16), devicetest.Open(t, "cpu")
	codes := net.tensor(dtype.Uint8, 2, slices.Repeat([]float64{0x99}, k*n/2), n, k/block, block/2)
	inputs := strings.Join([]string{net.input(), codes, net.weight(0.5, 0, k*n/block)}, " ")
	m := load(t, d, net.model(net.op("com.microsoft.MatMulNBits", inputs, nBits{k: k, n: n, bits: 4, block: block}.attributes()...)))
	y := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": axle.Full(d, axle.Float32, 1, 1, k)}))["y"]
	expect.Same(t, devicetest.Read[float32](t, y), slices.Repeat([]float32{k / 2}, n))
	if live, codes := d.Stats().BytesLive, int64(k*n/2); live >= 2*codes {
		t.Errorf("%d bytes are live for codes of %d", live, codes)
	}
}

func TestMatMulNBitsComputesOnlyTheRowThatIsKept(t *testing.T) {
	const rows = 80
	c, d := nBits{k: 32, n: 1024, bits: 4, block: 32, level: 4}, devicetest.Open(t, "cpu")
	file, _ := c.model()
	m := load(t, d, file)
	apply := func(x *axle.Tensor) *axle.Tensor {
		return expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": x}))["y"]
	}
	x := axle.Arange(d, axle.Float32, rows*c.k).Sin().Reshape(1, rows, c.k)
	last := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{apply(in[0]).Index(1, -1)} })(x)[0]
	for _, k := range expect.Must(d.Profile(t.Context(), func() error { return axle.Eval(t.Context(), last) })).Kernels {
		if strings.HasPrefix(k.Name, "matmul") {
			expect.Same(t, k.Flops, int64(2*c.k*c.n))
		}
	}
	expect.Same(t, devicetest.Read[float32](t, last), devicetest.Read[float32](t, apply(x.Slice(1, rows-1, rows))))
}
