package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
)

type tensors = []*axle.Tensor

// controls is the device's control flow, or its meaning in Go loops over ops that other tests check.
type controls struct {
	scan    func(int, func(tensors) (next, out tensors), ...*axle.Tensor) (final, stacked tensors)
	while   func(func(tensors) *axle.Tensor, func(tensors) tensors, ...*axle.Tensor) tensors
	cond    func(*axle.Tensor, axle.Func, axle.Func, ...*axle.Tensor) tensors
	mapRows func(axle.Func) axle.Func
}

var onDevice = controls{axle.Scan, axle.While, axle.Cond, axle.Map}

func stackAll(rows []tensors) (stacked tensors) {
	for i := range rows[0] {
		stacked = append(stacked, axle.Stack(0, tabulate(len(rows), func(r int) *axle.Tensor { return rows[r][i] })...))
	}
	return stacked
}

// onHost reads conditions, which in these programs depend only on integers, and so can be read under Grad.
func onHost(t *testing.T) controls {
	return controls{
		scan: func(steps int, body func(tensors) (next, out tensors), carry ...*axle.Tensor) (final, stacked tensors) {
			outs := make([]tensors, steps)
			for i := range outs {
				carry, outs[i] = body(carry)
			}
			return carry, stackAll(outs)
		},
		while: func(cond func(tensors) *axle.Tensor, body func(tensors) tensors, carry ...*axle.Tensor) tensors {
			for read[bool](t, cond(carry))[0] {
				carry = body(carry)
			}
			return carry
		},
		cond: func(pred *axle.Tensor, yes, no axle.Func, in ...*axle.Tensor) tensors {
			if read[bool](t, pred)[0] {
				return yes(in...)
			}
			return no(in...)
		},
		mapRows: func(f axle.Func) axle.Func {
			return func(in ...*axle.Tensor) tensors {
				return stackAll(tabulate(in[0].Dim(0), func(r int) tensors {
					return f(tabulate(len(in), func(i int) *axle.Tensor { return in[i].Slice(0, r, r+1).Squeeze(0) })...)
				}))
			}
		},
	}
}

// A random body works on this state: an integer, a scalar, two vectors [n], and a matrix [m n].
const (
	atInt = iota
	atScalar
	atU
	atV
	atMatrix
)

// body changes the state. w is a matrix [m n] that it captures.
type body func(c controls, s tensors, w *axle.Tensor) tensors

func with(s tensors, at int, x *axle.Tensor) tensors {
	s = slices.Clone(s)
	s[at] = x
	return s
}

var statements = []func(s tensors, w *axle.Tensor) tensors{
	func(s tensors, _ *axle.Tensor) tensors { return with(s, atInt, s[atInt].Mul(5).Add(3).Mod(101)) },
	func(s tensors, _ *axle.Tensor) tensors { return with(with(s, atU, s[atV]), atV, s[atU]) },
	func(s tensors, _ *axle.Tensor) tensors { return with(s, atV, s[atU]) },
	func(s tensors, _ *axle.Tensor) tensors {
		return with(s, atU, s[atU].Mul(s[atScalar]).Add(s[atV]).Tanh())
	},
	func(s tensors, _ *axle.Tensor) tensors {
		return with(s, atScalar, s[atScalar].Mul(0.7).Add(s[atU].Mul(s[atV]).Mean()))
	},
	func(s tensors, _ *axle.Tensor) tensors { return with(s, atV, s[atV].Softmax(0).Sub(s[atU].Mul(0.5))) },
	func(s tensors, _ *axle.Tensor) tensors { return with(s, atU, s[atU].CumSum(0).Div(s[atU].Dim(0))) },
	func(s tensors, _ *axle.Tensor) tensors {
		return with(s, atU, axle.Concat(0, s[atU].Slice(0, 1, s[atU].Dim(0)), s[atU].Slice(0, 0, 1)))
	},
	func(s tensors, w *axle.Tensor) tensors {
		return with(s, atV, w.MatMul(s[atU]).Div(w.Dim(1)).Tanh().MatMul(w).Div(w.Dim(0)))
	},
	func(s tensors, w *axle.Tensor) tensors {
		return with(s, atMatrix, s[atMatrix].Add(w.Mul(s[atV])).Softmax(-1))
	},
	func(s tensors, _ *axle.Tensor) tensors { return with(s, atV, s[atMatrix].Mean(0).Add(s[atV]).Mul(0.6)) },
	func(s tensors, _ *axle.Tensor) tensors {
		return with(s, atMatrix, s[atMatrix].UpdateSlice(0, s[atInt].Mod(s[atMatrix].Dim(0)), s[atU].Unsqueeze(0)))
	},
	func(s tensors, _ *axle.Tensor) tensors {
		return with(s, atU, s[atMatrix].Take(s[atInt].Mod(s[atMatrix].Dim(0)), 0))
	},
	func(s tensors, w *axle.Tensor) tensors {
		return with(s, atScalar, w.Reshape(-1).Take(s[atInt].Mod(w.Size()), 0).Mul(s[atScalar]).Add(0.3))
	},
	func(s tensors, _ *axle.Tensor) tensors {
		return with(s, atV, s[atV].ScatterAdd(axle.Stack(0, s[atInt], s[atInt].Div(2)).Mod(s[atV].Dim(0)), s[atScalar].Mul(0.1), 0))
	},
	func(s tensors, _ *axle.Tensor) tensors {
		return with(s, atScalar, axle.Full(s[0].Device(), axle.Float64, 0.25))
	},
}

func randomBody(r *rand.Rand, depth int, whiles bool) (body, string) {
	var parts []body
	text := ""
	for range 1 + r.IntN(3) {
		part, name := randomStatement(r, depth, whiles)
		parts, text = append(parts, part), text+name+" "
	}
	return func(c controls, s tensors, w *axle.Tensor) tensors {
		for _, part := range parts {
			s = part(c, s, w)
		}
		return s
	}, "{" + text + "}"
}

func randomStatement(r *rand.Rand, depth int, whiles bool) (body, string) {
	kind := r.IntN(7)
	if depth == 0 || kind > 3 || kind == 3 && !whiles {
		i := r.IntN(len(statements))
		return func(_ controls, s tensors, w *axle.Tensor) tensors { return statements[i](s, w) }, fmt.Sprint(i)
	}
	inner, text := randomBody(r, depth-1, whiles)
	switch kind {
	case 0:
		steps := 1 + r.IntN(3)
		return func(c controls, s tensors, w *axle.Tensor) tensors {
			s, out := c.scan(steps, func(s tensors) (next, out tensors) {
				return inner(c, s, w), tensors{s[atU], s[atScalar]}
			}, s...)
			return with(s, atV, s[atV].Add(out[1].MatMul(out[0]).Mul(0.2)).Tanh())
		}, fmt.Sprint("scan ", steps, text)
	case 1:
		other, otherText := randomBody(r, depth-1, whiles)
		return func(c controls, s tensors, w *axle.Tensor) tensors {
			branch := func(b body) axle.Func { return func(in ...*axle.Tensor) tensors { return b(c, in, w) } }
			return c.cond(s[atInt].Mod(3).Equal(1), branch(inner), branch(other), s...)
		}, "if" + text + otherText
	case 2:
		return func(c controls, s tensors, w *axle.Tensor) tensors {
			rows := c.mapRows(func(in ...*axle.Tensor) tensors {
				return inner(c, with(with(s, atInt, in[0]), atU, in[1]), w)[atV : atV+1]
			})(axle.Stack(0, s[atInt], s[atInt].Add(1)), axle.Stack(0, s[atU], s[atV]))
			return with(s, atU, rows[0].Mean(0))
		}, "map" + text
	}
	return func(c controls, s tensors, w *axle.Tensor) tensors {
		return c.while(func(s tensors) *axle.Tensor { return s[0].Greater(0) }, func(s tensors) tensors {
			return append(tensors{s[0].Sub(1)}, inner(c, s[1:], w)...)
		}, append(tensors{s[atInt].Mod(4)}, s...)...)[1:]
	}, "while" + text
}

func expectNear(t *testing.T, what string, got, want tensors) {
	t.Helper()
	all := slices.Concat(got, want)
	for i, x := range all {
		all[i] = x.Cast(axle.Float64)
	}
	must(t, axle.Eval(t.Context(), all[:len(got)]...))
	for i := range got {
		if !slices.Equal(got[i].Shape(), want[i].Shape()) {
			t.Fatalf("%s: result %d has shape %v, want %v", what, i, got[i].Shape(), want[i].Shape())
		}
		g, w := read[float64](t, all[i]), read[float64](t, all[len(got)+i])
		for j := range g {
			if !(math.Abs(g[j]-w[j]) <= 1e-10*max(1, math.Abs(w[j]))) {
				t.Fatalf("%s: element %d of result %d is %v, want %v", what, j, i, g[j], w[j])
			}
		}
	}
}

// TestRandomControlFlow nests the four transforms at sizes that take each way of running them.
func TestRandomControlFlow(t *testing.T) {
	sizes := [][3]int{{0, 2, 3}, {3, 3, 10}, {70, 1, 1}, {2, 40, 5}, {5, 4, 67}, {0, 2, 9000}, {66, 2, 3}, {2, 1, 300_000}} // rows, m, n
	onDevices(t, func(t *testing.T, d *axle.Device) {
		needDTypes(t, d, axle.Float64)
		host := open(t, "cpu")
		count := *programCount
		if testing.Short() || !strings.HasPrefix(d.Info().Spec, "cpu") {
			count /= 3
		}
		for i := range count {
			seed := uint64(*firstSeed + i)
			r := rand.New(rand.NewPCG(seed, 7))
			size := sizes[seed%uint64(len(sizes))]
			rows, m, n := size[0], size[1], size[2]
			differentiate, depth := seed/uint64(len(sizes))%2 == 1, 3
			if rows*n > 100 || differentiate {
				depth = 2
			}
			if info := d.Info(); strings.HasPrefix(info.Spec, "vulkan") && !info.GPU {
				depth-- // lavapipe's compile time grows with the square of a kernel's length
			}
			program, text := randomBody(r, depth, !differentiate)

			run := func(c controls, d *axle.Device) tensors {
				r := rand.New(rand.NewPCG(seed, 8))
				noise := func(shape ...int) *axle.Tensor {
					return axle.FromSlice(d, tabulate(product(shape), func(int) float64 { return 2*r.Float64() - 1 }), shape...)
				}
				count := max(rows, 1)
				ints := axle.FromSlice(d, tabulate(count, func(int) int32 { return r.Int32N(100) }))
				floats := tensors{noise(count), noise(count, n), noise(count, n), noise(count, m, n), noise(m, n)}
				f := func(in ...*axle.Tensor) tensors {
					s, w := append(tensors{ints}, in[:4]...), in[4]
					if rows > 0 {
						return c.mapRows(func(s ...*axle.Tensor) tensors { return program(c, s, w) })(s...)
					}
					return program(c, tabulate(len(s), func(i int) *axle.Tensor { return s[i].Squeeze(0) }), w)
				}
				if !differentiate {
					return f(floats...)
				}
				value, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
					out := f(in...)
					return out[atScalar].Sum().Add(out[atU].Mul(out[atV]).Mean()).Add(out[atMatrix].Square().Mean())
				}, floats...)
				return append(grads, value)
			}
			expectNear(t, fmt.Sprint("seed ", seed, " sizes ", size, " ", text), run(onDevice, d), run(onHost(t), host))
		}
	})
}
