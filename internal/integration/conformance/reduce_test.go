package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/axle/axle"
)

func TestReductionsOfEachDType(t *testing.T) {
	verifyTypes(t, plainTypes, func(p *program, dt axle.DType) {
		x := p.random(dt, 37, 19)
		axis := int(dt) % 2
		x.each("Max Min ArgMax ArgMin", axis)
		p.vector(dt, edges(dt)[1:]...).each("Max Min")
		if dt != axle.Bool {
			x.each("Sum Prod CumSum", 1-axis)
		}
		if dt.IsFloat() {
			x.each("Mean LogSumExp Softmax LogSoftmax", axis)
		}
	})
}

func TestReductionAxes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		rank8 := []int{2, 3, 1, 2, 3, 2, 2, 3}
		for _, c := range [][2][]int{
			{{}, {}}, {{1}, {0}}, {{7}, {}}, {{33}, {-1}}, {{1025}, {0}}, {{4096}, {}},
			{{1, 300}, {0}}, {{300, 1}, {1}}, {{1031, 2}, {1}}, {{1031, 3}, {0}}, {{3, 1031}, {1}}, {{3, 1031}, {0}},
			{{33, 65}, {0}}, {{33, 65}, {1}}, {{33, 65}, {}}, {{64, 128}, {0}}, {{64, 128}, {1}}, {{257, 260}, {0}}, {{300, 32}, {1}},
			{{5, 37, 9}, {1}}, {{5, 37, 9}, {2, 0}}, {{5, 37, 9}, {0, 1}}, {{5, 37, 9}, {-1, -2}}, {{4, 6, 8, 16}, {0, 2}},
			{rank8, {1, 3, 5, 7}}, {rank8, {0, 2, 6}}, {{0, 5}, {1}},
			// Past the 65,535 iterations at which some drivers end a loop.
			{{200_003}, {}}, {{2, 70_001}, {1}}, {{70_001, 3}, {0}}, {{300, 2, 300}, {0, 2}},
		} {
			verify(t, d, fmt.Sprint(c), func(p *program) {
				p.small(axle.Float32, c[0]...).each("Sum", c[1])
				p.random(axle.Int32, c[0]...).each("Max", c[1])
			})
		}
	})
}

func TestReductionsOfNothing(t *testing.T) {
	verifyTypes(t, []axle.DType{axle.Float32, axle.Int64}, func(p *program, dt axle.DType) {
		x := p.random(dt, 3, 0)
		x.each("Sum Prod")
		x.each("Sum Prod CumSum", 1)
		x.each("Sum Max ArgMax CumSum", 0)
		if dt.IsFloat() {
			x.each("Mean", 1)
			x.each("Softmax LogSumExp", 0)
		}
	})
}

// Each special value visits each place in a row, so each lane and each step of a tree meets it.
func TestReductionsOfSpecialValues(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for axis, dt := range []axle.DType{axle.Float32, axle.Float16, axle.Float64, axle.Float32} {
			verify(t, d, fmt.Sprint(dt, axis%2), func(p *program) {
				const n = 67
				inf := math.Inf(1)
				x := p.input(dt, []int{5, n, n}, func(i int) any {
					if block := i / n / n; block == 4 || i/n%n == i%n {
						return []float64{math.NaN(), inf, -inf, 9, -inf}[block]
					}
					return p.rng.IntN(3) - 1
				})
				x.each("Sum Max Min ArgMax ArgMin LogSumExp CumSum", 1+axis%2)
			})
		}
	})
}

func TestArgExtremesPickTheFirst(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, shape := range [][]int{{1}, {9, 300}, {300, 9}, {140_001}} {
			verify(t, d, fmt.Sprint(shape), func(p *program) {
				// The extremes are rare and repeated, and lie in the second half.
				x := p.input(axle.Float32, shape, func(i int) any {
					return p.rng.IntN(41) / 40 * (i%2*2 - 1) * (2 * i / product(shape))
				})
				x.each("ArgMax ArgMin", 0)
			})
		}
	})
}

func TestCumSums(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for i, c := range []struct {
			shape []int
			axis  int
		}{
			{[]int{1}, 0}, {[]int{33}, 0}, {[]int{1025}, 0}, {[]int{140_001}, 0}, {[]int{70_001, 2}, 0}, {[]int{3, 4099}, -1},
			{[]int{300, 7}, 1}, {[]int{65, 129}, 0}, {[]int{5, 37, 9}, 1}, {[]int{2, 3, 1, 2, 3, 2, 2, 3}, 4},
		} {
			verify(t, d, fmt.Sprint(c), func(p *program) {
				p.small([]axle.DType{axle.Int32, axle.Float32}[i%2], c.shape...).do("Neg").do("CumSum", c.axis).do("Add", 1).out()
			})
		}
	})
}

func layerNorm(x, gain, bias *value) *value {
	centred := x.do("Sub", x.do("Mean", -1).do("Unsqueeze", -1))
	scale := centred.do("Square").do("Mean", -1).do("Unsqueeze", -1).do("Add", 1e-5).do("Rsqrt")
	return centred.do("Mul", scale).do("Mul", gain).do("Add", bias)
}

func TestReductionsFusedWithTheirUsers(t *testing.T) {
	const f32 = axle.Float32
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, shape := range [][]int{{5, 1}, {301, 10}, {7, 33}, {16, 256}, {3, 1031}, {2, 3, 64}} {
			verify(t, d, fmt.Sprint(shape), func(p *program) {
				n := shape[len(shape)-1]
				p.between(f32, -80, 80, shape...).do("Softmax", -1).out()
				p.random(f32, shape...).do("LogSoftmax", 0).out()
				if n > 1 {
					layerNorm(p.random(f32, shape...), p.random(f32, n), p.random(f32, n)).out()
				}
			})
		}
		for name, build := range map[string]func(p *program){
			"long rows": func(p *program) {
				x := p.small(f32, 2, 70_001)
				x.do("Sub", x.do("Max", 1).do("Unsqueeze", 1)).out().do("Sum", 1).out()
			},
			"rows and columns of one square": func(p *program) {
				x := p.small(f32, 48, 48)
				x.do("Sub", x.do("Sum", 1)).out()
				x.do("Sub", x.do("Sum", 0).do("Unsqueeze", 1)).out()
				x.do("Sum", 0).do("Mul", x.do("Max", 1)).out()
			},
			"reduction of a reduction": func(p *program) {
				p.small(f32, 9, 17, 33).do("Sum", 2).do("Abs").do("Max", 0).out().do("Sum").out()
			},
			"reduction of views": func(p *program) {
				p.small(f32, 40, 1).do("BroadcastTo", 40, 50).each("Sum Max", 1)
				p.small(f32, 12, 35).do("Transpose").do("Reshape", 20, 21).do("Slice", 1, 2, 19).do("Sum", 0).out()
			},
			"huge logits": func(p *program) {
				p.vector(f32, 1e30, -1e30, 1e30, math.Inf(-1)).each("Softmax LogSoftmax LogSumExp", 0)
			},
		} {
			verify(t, d, name, build)
		}
	})
}
