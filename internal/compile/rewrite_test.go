package compile_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/nn"
)

// A rewrite must give the bits that its ops give one at a time. The inputs are small integers, whose sums have no order.

// stepwise is a function whose steps each go through a barrier, which either does nothing or evaluates them.
type stepwise func(step func(*axle.Tensor) *axle.Tensor, in func(dt axle.DType, shape ...int) *axle.Tensor) []*axle.Tensor

// rewritten checks f on a target, and returns the kernels that it launches when nothing is evaluated on the way.
func rewritten(t *testing.T, target string, f stepwise) []axle.KernelProfile {
	t.Helper()
	run := func(d *axle.Device, step func(*axle.Tensor) *axle.Tensor) ([][]byte, *axle.Profile) {
		rng := rand.New(rand.NewPCG(1, 2))
		out := f(step, func(dt axle.DType, shape ...int) *axle.Tensor {
			size := 1
			for _, n := range shape {
				size *= n
			}
			values := make([]float32, size)
			for i := range values {
				values[i] = float32(rng.IntN(7) - 3)
			}
			x := axle.FromSlice(d, values, shape...).Cast(dt)
			expect.OK(t, axle.Eval(t.Context(), x))
			return x
		})
		profile := expect.Must(d.Profile(t.Context(), func() error { return axle.Eval(t.Context(), out...) }))
		return expect.Must(axle.Fetch(t.Context(), out...)), profile
	}
	want, _ := run(devicetest.Open(t, "cpu"), func(x *axle.Tensor) *axle.Tensor {
		expect.OK(t, axle.Eval(t.Context(), x))
		return x
	})
	got, profile := run(devicetest.Simulate(t, kerneltest.Target(target)), func(x *axle.Tensor) *axle.Tensor { return x })
	for i := range want {
		if !bytes.Equal(got[i], want[i]) {
			t.Errorf("result %d differs", i)
		}
	}
	return profile.Kernels
}

// matMulsIn counts the launches and the arithmetic of matmuls.
func matMulsIn(kernels []axle.KernelProfile) (launches, flops int64) {
	for _, k := range kernels {
		if strings.HasPrefix(k.Name, "matmul") || strings.HasPrefix(k.Name, "dot") {
			launches, flops = launches+k.Launches, flops+k.Flops
		}
	}
	return launches, flops
}

func TestProjectionsOfOneMatrixAreOneMatMul(t *testing.T) {
	for seed := range uint64(40) {
		kernels := rewritten(t, "tensor cores", func(step func(*axle.Tensor) *axle.Tensor, in func(axle.DType, ...int) *axle.Tensor) (out []*axle.Tensor) {
			rng := rand.New(rand.NewPCG(seed, 0))
			dt, rows := []axle.DType{axle.Float16, axle.BFloat16, axle.Float32}[seed%3], []int{1, 24}[rng.IntN(2)]
			x, w := in(dt, rows, 16), in(dt, 16, 72)
			for _, columns := range [][2]int{{8, 32}, {32, 48}, {48, 72}} {
				y := step(x.MatMul(step(w.Slice(1, columns[0], columns[1]))))
				for range rng.IntN(6) {
					switch rng.IntN(7) {
					case 0:
						y = y.Add(in(y.DType(), y.Dim(-1)))
					case 1:
						y = in(y.DType(), y.Dim(-1)).Mul(y)
					case 2:
						y = y.Mul(0.3)
					case 3:
						y = y.Add(in(y.DType(), rows, 1))
					case 4:
						y = y.Cast(axle.Float32)
					case 5:
						y = y.Cast(dt)
					case 6:
						out = append(out, y)
					}
					y = step(y)
				}
				out = append(out, y)
			}
			return out
		})
		if launches, _ := matMulsIn(kernels); launches != 1 {
			t.Errorf("seed %d: %d matmuls in %v", seed, launches, kernels)
		}
	}
}

func TestScalesAfterTheSplitIntoHeadsAreTheProjectionsEpilogue(t *testing.T) {
	kernels := rewritten(t, "tensor cores", func(step func(*axle.Tensor) *axle.Tensor, in func(axle.DType, ...int) *axle.Tensor) []*axle.Tensor {
		x, w := in(axle.Float16, 32, 16), in(axle.Float16, 16, 96)
		heads := func(part int, axes ...int) *axle.Tensor {
			y := step(x.MatMul(step(w.Slice(1, 32*part, 32*part+32)))).Cast(axle.Float32).Add(in(axle.Float32, 32))
			return step(y.Reshape(32, 2, 16).Transpose(axes...).Mul(0.125).Cast(axle.Float16))
		}
		return []*axle.Tensor{heads(0, 1, 0, 2).MatMul(heads(1, 1, 2, 0)), heads(2, 0, 1, 2).Reshape(32, 32).MatMul(x)}
	})
	for _, k := range kernels {
		if launches, _ := matMulsIn([]axle.KernelProfile{k}); launches == 0 {
			t.Errorf("%s is a launch of its own", k.Name)
		}
	}
}

func TestASliceOfRowsNarrowsTheMatMulsAndNormsBeforeIt(t *testing.T) {
	const batch, length, features = 3, 400, 64
	for _, target := range []string{"AVX2", "a large GPU"} {
		for _, alsoWhole := range []bool{false, true} {
			kernels := rewritten(t, target, func(step func(*axle.Tensor) *axle.Tensor, in func(axle.DType, ...int) *axle.Tensor) []*axle.Tensor {
				x := in(axle.Float32, batch, length, features)
				h := step(x.MatMul(in(axle.Float32, features, 32)).Add(in(axle.Float32, 32)).Relu())
				y := step(h.MatMul(in(axle.Float32, 32, features)).Add(x))
				y = step(y.Sub(step(y.Max(-1)).Unsqueeze(-1))).Slice(1, 5, 7)
				if alsoWhole {
					return []*axle.Tensor{y, h}
				}
				return []*axle.Tensor{y}
			})
			rows := map[bool]int64{false: 2 + 2, true: length + 2}[alsoWhole]
			if _, flops := matMulsIn(kernels); flops != 2*batch*rows*features*32 {
				t.Errorf("%s: %d flops in %v", target, flops, kernels)
			}
		}
	}
}

func TestPoolsOfWidenedHalvesStoreHalves(t *testing.T) {
	const channels, side = 16, 24
	for _, target := range []string{"AVX2", "tensor cores"} {
		kernels := rewritten(t, target, func(step func(*axle.Tensor) *axle.Tensor, in func(axle.DType, ...int) *axle.Tensor) []*axle.Tensor {
			x := in(axle.Float16, 2, channels, side, side)
			x = axle.Where(x.Equal(3).And(in(axle.Float16, side, side).Equal(3)), math.Inf(1), x)
			wide := step(step(x).Cast(axle.Float32))
			pooled := step(step(nn.MaxPool(wide, []int{3, 3}, nn.Sliding{Stride: []int{2}, Pad: []int{1}})).Cast(axle.Float16))
			return []*axle.Tensor{pooled, pooled.Cast(axle.Float32).Minimum(2).Sum(2, 3)}
		})
		for _, k := range kernels {
			if k.DType != axle.Float16 && !strings.Contains(k.Name, "sum") {
				t.Errorf("%s: %s is not in float16", target, k.Name)
			}
		}
	}
}

func TestACastBackKeepsWhatSixteenBitsWouldChange(t *testing.T) {
	rewritten(t, "AVX2", func(step func(*axle.Tensor) *axle.Tensor, in func(axle.DType, ...int) *axle.Tensor) []*axle.Tensor {
		wide := step(step(in(axle.Float16, 8, 8).Div(7)).Cast(axle.Float32))
		return []*axle.Tensor{
			step(wide.Transpose()).Cast(axle.BFloat16),
			step(wide.Maximum(0.1)).Cast(axle.Float16),
			step(axle.Concat(0, wide, step(step(in(axle.BFloat16, 8, 8).Div(7)).Cast(axle.Float32)))).Cast(axle.Float16),
			step(wide.Sum(0)).Cast(axle.Float16),
		}
	})
}

// Only the first two epilogues need no sum of a hidden row.
func TestAMatMulSkipsOnlyRowsThatNothingUses(t *testing.T) {
	type tensor = axle.Tensor
	for name, epilogue := range map[string]func(y, rows, other *tensor) []*tensor{
		"masked":        func(y, rows, other *tensor) []*tensor { return []*tensor{axle.Where(rows, y.Add(other), other)} },
		"masked first":  func(y, rows, other *tensor) []*tensor { return []*tensor{axle.Where(rows, y, 0).Add(other)} },
		"in both arms":  func(y, rows, _ *tensor) []*tensor { return []*tensor{axle.Where(rows, y, y.Neg())} },
		"in the other":  func(y, rows, other *tensor) []*tensor { return []*tensor{axle.Where(rows, other, y)} },
		"used again":    func(y, rows, _ *tensor) []*tensor { return []*tensor{axle.Where(rows, y, 0), y.Add(1)} },
		"by elements":   func(y, _, other *tensor) []*tensor { return []*tensor{axle.Where(other.Greater(0), y, 0)} },
		"by the result": func(y, _, _ *tensor) []*tensor { return []*tensor{axle.Where(y.Greater(0), y, 0)} },
		"two masks": func(y, rows, _ *tensor) []*tensor {
			return []*tensor{axle.Where(rows, y, 0).Add(axle.Where(rows.Not(), y, 1))}
		},
	} {
		for target, inner := range map[string]int{"AVX-512": 24, "NEON": 1100} {
			t.Run(name+" on "+target, func(t *testing.T) {
				rewritten(t, target, func(step func(*tensor) *tensor, in func(axle.DType, ...int) *tensor) []*tensor {
					x, w, rows := in(axle.Float32, 2, 13, inner), in(axle.Float32, inner, 20), in(axle.Float32, 2, 13, 1).Greater(-2)
					return epilogue(step(x.MatMul(w)), rows, in(axle.Float32, 2, 13, 20))
				})
			})
		}
	}
}

func TestOneRowAtARunTimePlaceNarrowsTheMatMulBeforeIt(t *testing.T) {
	kernels := rewritten(t, "AVX2", func(step func(*axle.Tensor) *axle.Tensor, in func(axle.DType, ...int) *axle.Tensor) []*axle.Tensor {
		y, at := step(in(axle.Float32, 40, 8).MatMul(in(axle.Float32, 8, 2000)).Add(1)), in(axle.Int64).Abs()
		return []*axle.Tensor{bridge.Apply("test", []*axle.Tensor{y, at}, func(in []*graph.Node) (*graph.Node, error) {
			return in[0].Fold(0).Gather(in[1].Reshape(1, 1, 1)).KnownInRange(), nil
		})}
	})
	_, flops := matMulsIn(kernels)
	expect.Same(t, flops, 2*8*2000)
}

func TestUpdatesAtOnePlaceShareALaunch(t *testing.T) {
	type tensor = axle.Tensor
	for name, c := range map[string]struct {
		second   func(first, base, at, window *tensor) *tensor
		launches int64
	}{
		"apart":            {func(_, base, at, window *tensor) *tensor { return base.UpdateSlice(1, at, window) }, 1},
		"at another place": {func(_, base, at, window *tensor) *tensor { return base.UpdateSlice(1, at.Add(1), window) }, 2},
		"onto the first":   {func(first, _, at, window *tensor) *tensor { return first.UpdateSlice(1, at, window) }, 2},
		"from the first":   {func(first, base, at, _ *tensor) *tensor { return base.UpdateSlice(1, at, first.Sum(1).Unsqueeze(1)) }, 2},
	} {
		for _, target := range []string{"a large GPU", "AVX2"} {
			kernels := rewritten(t, target, func(step func(*tensor) *tensor, in func(axle.DType, ...int) *tensor) []*tensor {
				at := in(axle.Int32).Abs()
				first := step(in(axle.Float16, 3, 9, 8).UpdateSlice(1, at, in(axle.Float16, 3, 1, 8)))
				return []*tensor{first, c.second(first, in(axle.Float16, 3, 9, 8), at, in(axle.Float16, 3, 1, 8))}
			})
			var launches int64
			for _, k := range kernels {
				if strings.HasPrefix(k.Name, "window") {
					launches += k.Launches
				}
			}
			if launches != c.launches {
				t.Errorf("%s on %s: %d launches write windows, want %d", name, target, launches, c.launches)
			}
		}
	}
}
