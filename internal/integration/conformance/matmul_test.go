package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/axle/axle"
)

// matrix adds a matrix of small whole numbers, which is stored the other way round if transposed is set.
func (p *program) matrix(dt axle.DType, rows, columns int, transposed bool) *value {
	if transposed {
		return p.small(dt, columns, rows).do("Transpose")
	}
	return p.small(dt, rows, columns)
}

// verifyProducts checks m x k x n products. Layout's two bits say which operands are transposed.
func verifyProducts(t *testing.T, d *axle.Device, dt axle.DType, layout int, sizes ...[3]int) {
	for _, s := range sizes {
		verify(t, d, fmt.Sprint(dt, s, []string{"NN", "TN", "NT", "TT"}[layout]), func(p *program) {
			p.matrix(dt, s[0], s[1], layout&1 != 0).do("MatMul", p.matrix(dt, s[1], s[2], layout&2 != 0)).out()
		})
	}
}

func TestMatMulSizes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		verifyProducts(t, d, axle.Float32, 0, [][3]int{
			{0, 3, 4}, {3, 0, 4}, {3, 4, 0}, {1, 1, 1}, {2, 3, 5}, {16, 16, 16}, {17, 1, 19}, {31, 37, 41}, {64, 64, 64},
			{65, 33, 129}, {128, 32, 256}, {129, 257, 130}, {300, 520, 270},
			{1, 300, 257}, {257, 300, 1}, {1, 4099, 1}, {3, 64, 1031}, {1031, 64, 3}, {64, 784, 10}, {8, 512, 512},
			// Long enough to be split, and past the 65,535 iterations at which some drivers end a loop.
			{33, 4099, 17}, {1, 140_001, 1}, {3, 70_001, 2},
		}...)
		for layout := 1; layout < 4; layout++ {
			verifyProducts(t, d, axle.Float32, layout, [][3]int{{7, 5, 3}, {67, 45, 131}, {128, 64, 128}, {1, 260, 70}, {70, 260, 1}}...)
		}
	})
}

func TestMatMulOfEachDType(t *testing.T) {
	verifyTypes(t, numberTypes, func(p *program, dt axle.DType) {
		p.random(dt, 35, 29).do("MatMul", p.random(dt, 29, 43)).out()
		if dt.IsFloat() {
			p.random(dt, 5, 29).do("MatMul", p.random(dt, 29)).out()
		}
	})
}

func TestMatMulOfFloat64(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		verifyProducts(t, d, axle.Float64, 0, [3]int{130, 300, 67})
		verifyProducts(t, d, axle.Float64, 3, [3]int{64, 64, 64})
	})
}

// These are the products that cooperative matrices take where a device has them.
func TestMatMulOfHalvesAndCoopMatrices(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for i, dt := range floatTypes[:2] {
			verifyProducts(t, d, dt, 0, [3]int{128, 64, 128}, [3]int{129, 71, 135}, [3]int{32, 4104, 48})
			verifyProducts(t, d, dt, 1+i, [3]int{256, 128, 144})
			verifyProducts(t, d, dt, 3-2*i, [3]int{72, 40, 200})
			verify(t, d, fmt.Sprint(dt, " batched, with an epilogue"), func(p *program) {
				y := p.random(dt, 3, 64, 48).do("MatMul", p.random(dt, 3, 48, 80))
				y.do("Add", p.random(dt, 80)).do("Relu").do("Cast", axle.Float32).out()
			})
		}
	})
}

func TestMatMulVectorsAndBatches(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, c := range [][2][]int{
			{{9}, {9}}, {{0}, {0}}, {{9}, {9, 5}}, {{5, 9}, {9}}, {{9}, {2, 9, 5}}, {{2, 5, 9}, {9}},
			{{3, 33, 17}, {3, 17, 35}}, {{3, 33, 17}, {17, 35}}, {{33, 17}, {3, 17, 35}}, {{2, 1, 20, 16}, {3, 16, 24}},
			{{1031, 2, 3}, {1031, 3, 2}}, {{4, 64, 32}, {4, 32, 64}}, {{5, 1, 70}, {5, 70, 40}}, {{0, 2, 3}, {3, 4}},
			{{2, 1, 2, 1, 2, 1, 3, 4}, {2, 1, 2, 1, 2, 4, 5}},
		} {
			verify(t, d, fmt.Sprint(c), func(p *program) {
				p.small(axle.Float32, c[0]...).do("MatMul", p.small(axle.Float32, c[1]...)).out()
			})
		}
	})
}

func TestMatMulFusedWithItsNeighbours(t *testing.T) {
	const f32, m, k, n = axle.Float32, 37, 45, 70
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for name, build := range map[string]func(p *program, a, b *value){
			"bias and activation": func(p *program, a, b *value) {
				a.do("MatMul", b).do("Add", p.random(f32, n)).do("Relu").do("Mul", p.random(f32, m, 1)).out()
			},
			"the product and what follows": func(p *program, a, b *value) {
				a.do("MatMul", b).out().do("Add", p.small(f32, n, m).do("Transpose")).do("Greater", 0).out()
			},
			// Whatever pads a tile must not pass through the prologue, which makes 1 or Inf of a zero.
			"prologues that move zero": func(_ *program, a, b *value) {
				a.do("Add", 1).do("MatMul", b.do("Abs").do("Add", 1).do("Reciprocal")).out()
			},
			"an infinity stays in its row": func(p *program, a, b *value) {
				a.do("UpdateSlice", 0, m-1, p.call("Full", f32, math.Inf(1), 1, k)).do("MatMul", b.do("Abs").do("Add", 1)).out()
				b.do("Transpose").do("MatMul", p.input(f32, []int{k, 9}, func(i int) any { return 1 / float64(min(i, 1)) })).out()
			},
			"quantised weights": func(p *program, a, _ *value) {
				a.do("MatMul", p.random(axle.Int4, k, n).do("Cast", f32).do("Mul", p.random(f32, n))).out()
			},
			"sliced, joined and gathered operands": func(p *program, a, b *value) {
				left := p.call("Concat", 1, a.do("Slice", 1, 3, 20), p.small(f32, m, k-17))
				left.do("MatMul", b.do("Take", p.indices(axle.Int32, 0, n, 50), 1)).out()
			},
			"broadcast operand": func(p *program, a, _ *value) {
				a.do("MatMul", p.small(f32, n).do("BroadcastTo", k, n)).out()
			},
			"views of the product": func(_ *program, a, b *value) {
				a.do("MatMul", b).do("Transpose").do("Reshape", 7, -1).do("Slice", 1, 1, 99).out()
			},
			"two products added": func(p *program, a, b *value) {
				a.do("MatMul", b).do("Sub", p.small(f32, m, 9).do("MatMul", p.small(f32, 9, n))).out()
			},
			"its own transpose, reduced": func(_ *program, a, _ *value) {
				a.do("MatMul", a.do("Transpose")).each("Sum", 0)
			},
			"a square added to its factor": func(p *program, _, _ *value) {
				x := p.small(f32, n, n)
				x.do("MatMul", x).do("Add", x).out()
			},
			"attention": func(p *program, _, _ *value) {
				heads := func() *value { return p.random(f32, 19, 3*8).do("Reshape", 19, 3, 8).do("Transpose", 1, 0, 2) }
				weights := heads().do("MatMul", heads().do("Transpose", 0, 2, 1)).do("Mul", 0.35).do("Softmax", -1)
				weights.do("MatMul", heads()).do("Transpose", 1, 0, 2).do("Reshape", 19, -1).out()
			},
		} {
			sampled(t, name, func(t *testing.T) {
				p := newProgram(d, 1)
				build(p, p.small(f32, m, k), p.small(f32, k, n))
				p.check(t, closed, captured)
			})
		}
	})
}
