package onnx

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

// axle has no 8-bit floats, but a model that is quantised to them needs them only between QuantizeLinear, or a weight,
// and DequantizeLinear. There a weight is kept as its bytes, and an activation as the float32 that it is rounded to.

// float8 is one of the formats.
type float8 struct {
	mantissaBits, bias int
	largest            float64 // finite
	infinite           bool    // it has infinities
	unsignedZero       bool    // what would be -0 is its only NaN
}

// float8s is indexed by TensorProto.DataType.
var float8s = map[int]*float8{
	17: {mantissaBits: 3, bias: 7, largest: 448},
	18: {mantissaBits: 3, bias: 8, largest: 240, unsignedZero: true},
	19: {mantissaBits: 2, bias: 15, largest: 57344, infinite: true},
	20: {mantissaBits: 2, bias: 16, largest: 57344, unsignedZero: true},
}

// linkFloat8 gives the nodes that convert 8-bit floats their format, and refuses any other use of those.
func (l *linker) linkFloat8(g *graph, known *constants) {
	activations := make(map[string]int)
	typeOf := func(name string) int {
		if s := known.lookUp(name); s != nil && float8s[s.element] != nil {
			return s.element
		}
		return activations[name]
	}
	for _, n := range g.nodes {
		quantises, dequantises := n.is("QuantizeLinear"), n.is("DequantizeLinear")
		for i, name := range n.reads() {
			switch code := typeOf(name); {
			case code == 0:
			case quantises && i == 2, dequantises && i != 1:
				n.float8 = float8s[code]
				if known.lookUp(name) != nil {
					known.lookUp(name).asBytes = true
				}
			case i < len(n.inputs) || activations[name] != 0: // a subgraph answers for the weights that it reads
				l.checkType(code)
			}
		}
		if quantises && n.float8 != nil {
			activations[n.outputs[0]] = typeOf(n.inputs[2])
		}
	}
	for _, p := range g.outputs {
		if code := typeOf(p.Name); code != 0 {
			l.checkType(code)
		}
	}
}

// values lists the numbers that the 256 bytes stand for.
func (f *float8) values() []float64 {
	all := make([]float64, 128)
	for b := range all {
		exponent, mantissa := b>>f.mantissaBits, b&(1<<f.mantissaBits-1)
		all[b] = math.Ldexp(float64(mantissa+ints.Bit(exponent > 0)<<f.mantissaBits), max(exponent, 1)-f.bias-f.mantissaBits)
		if all[b] > f.largest {
			all[b] = math.NaN()
			if f.infinite && mantissa == 0 {
				all[b] = math.Inf(1)
			}
		}
	}
	for _, magnitude := range slices.Clone(all) {
		all = append(all, -magnitude)
	}
	if f.unsignedZero {
		all[128] = math.NaN()
	}
	return all
}

// fromFloat8 returns a weight or an activation of the node's format as Float32.
func (c *call) fromFloat8(x *tensor) *tensor {
	if x.DType() != axle.Uint8 {
		return x
	}
	return c.lookUp(c.float8.values(), x)
}

// round takes a Float32 to the nearest number of the format, and a tie to the even one.
func (f *float8) round(x *tensor, saturate bool) *tensor {
	const exponentBits = 0x7f800000
	if saturate {
		x = x.Maximum(-f.largest).Minimum(f.largest)
	}
	power := x.Bitcast(axle.Int32).And(exponentBits).Bitcast(axle.Float32)
	step := power.Maximum(math.Ldexp(1, 1-f.bias)).Minimum(f.largest * 4).Mul(math.Ldexp(1, -f.mantissaBits))
	y, beyond := x.Div(step).Round().Mul(step), math.NaN()
	if f.infinite {
		beyond = math.Inf(1)
	}
	return axle.Where(y.Abs().Greater(f.largest), y.Mul(beyond), y)
}
