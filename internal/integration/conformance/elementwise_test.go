package conformance

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
)

const (
	comparisons    = "Equal NotEqual Less LessEqual Greater GreaterEqual"
	transcendental = "Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tanh Sigmoid Softplus Erf Lgamma"
)

// unaryOps names the methods of no operand that a dtype has.
func unaryOps(dt axle.DType) string {
	switch {
	case dt.IsFloat():
		return "Neg Abs Sign Square Relu Reciprocal Floor Ceil Round IsNaN StopGrad " + transcendental
	case dt.IsInt():
		return "Neg Abs Sign Square Relu Floor Ceil Round Not"
	}
	return "Not"
}

// binaryOps names the methods of one operand that a dtype has, but for the comparisons.
func binaryOps(dt axle.DType) string {
	switch {
	case dt.IsFloat():
		return "Maximum Minimum Add Sub Mul Div Mod Pow"
	case dt.IsInt():
		return "Maximum Minimum Add Sub Mul Div Mod Pow And Or Xor ShiftLeft ShiftRight"
	}
	return "Maximum Minimum And Or Xor"
}

func TestUnaryOps(t *testing.T) {
	verifyTypes(t, plainTypes, func(p *program, dt axle.DType) {
		values := edges(dt)
		for range 200 {
			values = append(values, p.number(dt))
		}
		p.vector(dt, values...).each(unaryOps(dt))
	})
}

func TestBinaryOps(t *testing.T) {
	verifyTypes(t, plainTypes, func(p *program, dt axle.DType) {
		values := edges(dt)
		for range 20 {
			values = append(values, p.number(dt))
		}
		x, y := p.pairs(dt, values)
		x.each(binaryOps(dt)+" "+comparisons, y)
		p.call("Where", x.do("Less", y), x, y).out()
	})
}

// A Go number is a constant to the simplifier, which must leave alone what only holds for most values:
// x*0 is not 0, and x-x is not 0, if x is infinite.
func TestOpsWithGoNumbers(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, dt := range []axle.DType{axle.Bool, axle.Int8, axle.Int32, axle.Int64, axle.Uint32, axle.Float16, axle.Float32, axle.Float64} {
			numbers := []any{0, 1, 2, 3, 8}
			switch {
			case dt == axle.Bool:
				numbers = []any{false, true}
			case dt.IsFloat():
				numbers = []any{0, 1, 2, 3, -1, 0.5, math.Inf(1), math.NaN()}
			case dt.IsSigned():
				numbers = append(numbers, -1, -4)
			}
			verify(t, d, dt.String(), func(p *program) {
				x := p.vector(dt, edges(dt)...)
				x.each(binaryOps(dt)+" "+comparisons, x)
				for _, n := range numbers {
					x.each(binaryOps(dt)+" Equal Less GreaterEqual", n)
				}
				for _, n := range numbers[:2] {
					p.call("Full", dt, n).each(binaryOps(dt), x)
				}
				p.call("Where", x.do("Equal", numbers[1]), numbers[0], x).out()
			})
		}
	})
}

func TestElementwiseShapes(t *testing.T) {
	verifyTypes(t, plainTypes, func(p *program, dt axle.DType) {
		op := map[bool]string{true: "Xor", false: "Sub"}[dt == axle.Bool]
		for i, shape := range awkwardShapes {
			// Each width has its own loads and stores, and gets every shape once.
			if dt == axle.Uint8 || dt == axle.Float16 || dt == axle.Float32 || dt == axle.Int64 || i%6 == int(dt)%6 {
				p.random(dt, shape...).do(op, p.random(dt, shape...)).out()
			}
		}
	})
}

func TestBroadcasting(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, shapes := range [][2][]int{
			{{}, {5}}, {{1}, {3, 4}}, {{7, 1}, {1, 9}}, {{33, 65}, {65}}, {{33, 65}, {33, 1}}, {{64, 128}, {128}},
			{{64, 128}, {64, 1}}, {{1000, 3}, {3}}, {{3, 1, 5}, {4, 1}}, {{2, 8, 16}, {2, 1, 16}}, {{0, 1}, {1, 4}},
			{{1}, {0}}, {{2, 1, 3, 1, 2, 1, 3, 1}, {3, 1, 2, 1, 3, 1, 2}},
		} {
			verify(t, d, fmt.Sprint(shapes), func(p *program) {
				x, y := p.random(axle.Float32, shapes[0]...), p.random(axle.Float32, shapes[1]...)
				x.each("Sub Less", y)
				y.each("Div", x)
				p.call("Where", p.random(axle.Bool, shapes[0]...), y, p.random(axle.Float32)).out()
				p.random(axle.Int8, shapes[0]...).each("Mul", p.random(axle.Int8, shapes[1]...))
			})
		}
	})
}

// Narrow types are computed in wider registers, and must wrap or round between two ops of one kernel.
func TestNarrowResultsInsideKernels(t *testing.T) {
	verifyTypes(t, slices.Concat(intTypes, floatTypes[:2]), func(p *program, dt axle.DType) {
		x, y := p.random(dt, 301), p.random(dt, 301)
		if dt.IsFloat() {
			p.random(axle.Float32, 301).do("Cast", dt).do("Cast", axle.Float32).out()
			p.random(axle.Float32, 301).do("Cast", dt).do("Mul", y).out()
			return
		}
		for _, v := range []*value{x.do("Add", y), x.do("Mul", y), x.do("Neg"), x.do("Not"), x.do("ShiftLeft", 3), x.do("Abs")} {
			v.each("Less Div", y)
			v.do("ShiftRight", 2).out()
			v.do("Cast", axle.Int64).out()
		}
	})
}

func TestHalvesRoundAfterEachOp(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, dt := range floatTypes[:2] {
			big := float32(1 / twin(dt).Roundoff()) // from here on, only even numbers are left
			x, y := floats(d, big, big+2).Cast(dt), floats(d, 1, 1).Cast(dt)
			expect[float32](t, x.Add(y).Sub(x).Cast(axle.Float32), 0, 2)
		}
	})
}

func TestSignsOfZeros(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, dt := range floatTypes {
			sampled(t, dt.String(), func(t *testing.T) {
				needDTypes(t, d, dt)
				m := machineOf(d)
				x := axle.FromBytes(d, dt, m.Generate(twin(dt), []int{2}, func(i int) any { return math.Copysign(0, 0.5-float64(i)) }).Bytes(), 2)
				names := strings.Fields("Neg:-+ Abs:++ Add0:++ Sub0:+- Mul-1:-+ Div2:+- Floor:+- Ceil:-- Round:-- Sqrt:+- Reciprocal:+-")
				raw, err := axle.Fetch(t.Context(), x.Neg(), x.Abs(), x.Add(0), x.Sub(0), x.Mul(-1), x.Div(2),
					x.Floor(), x.Sub(0.25).Ceil(), x.Sub(0.25).Round(), x.Sqrt(), x.Reciprocal())
				must(t, err)
				for i, name := range names {
					op, want, _ := strings.Cut(name, ":")
					for j, v := range m.FromBytes(twin(dt), raw[i], 2).Floats() {
						if math.Signbit(v) != (want[j] == '-') {
							t.Errorf("%s of %c0 gives %v, want the sign %c", op, "+-"[j], v, want[j])
						}
					}
				}
			})
		}
	})
}

func TestFullAndArange(t *testing.T) {
	verifyTypes(t, plainTypes, func(p *program, dt axle.DType) {
		var fill any = true
		if dt != axle.Bool {
			fill = 101
			p.call("Arange", dt, 0).out()
			p.call("Arange", dt, 127).out()
		}
		if dt.IsFloat() {
			fill = -0.1
			p.call("Arange", dt, 4099).out()
		}
		for _, shape := range [][]int{{}, {2, 0}, {127}} {
			p.call("Full", dt, fill, shape).out()
		}
	})
}

// Each exponent is tried at the ties on both sides of an odd and an even value, and next to them.
func TestRoundingToBFloat16(t *testing.T) {
	var x, want []float32
	for high := uint32(1 << 7); high < 0xff80; high++ {
		if exponent, fraction := high>>7&0xff, high&0x7f; exponent == 0 || exponent == 0xff || fraction > 2 && fraction < 0x7e {
			continue
		}
		for _, low := range []uint32{0, 1, 0x7f00, 0x7fff, 0x8000, 0x8001, 0xffff} {
			nearest := high
			if low > 0x8000 || low == 0x8000 && high%2 == 1 {
				nearest++
			}
			x, want = append(x, math.Float32frombits(high<<16|low)), append(want, math.Float32frombits(nearest<<16))
		}
	}
	onDevices(t, func(t *testing.T, d *axle.Device) {
		in := axle.FromSlice(d, x)
		expect(t, in.Cast(axle.BFloat16).Cast(axle.Float32), want...)
		stored := in.Mul(axle.FromSlice(d, []float32{1})).Cast(axle.BFloat16)
		must(t, axle.Eval(t.Context(), stored))
		expect(t, stored.Cast(axle.Float32), want...)
	})
}
