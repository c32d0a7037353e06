package nn_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/nn"
	"github.com/axle/axle/random"
)

// tolerances are relative to max(1, |want|). The 16-bit ones allow for rounding once, and so fail if more is done in 16 bits.
var tolerances = map[axle.DType]float64{axle.Float64: 1e-13, axle.Float32: 2e-6, axle.Float16: 0x1p-11, axle.BFloat16: 0x1p-8}

// sample returns multiples of 1/16 in [-4, 4), which every float dtype holds exactly.
func sample(seed uint64, n int) []float64 {
	rng := rand.New(rand.NewPCG(seed, 0))
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(rng.IntN(128)-64) / 16
	}
	return values
}

func near(t *testing.T, name string, x *axle.Tensor, want []float64, tolerance float64) {
	t.Helper()
	got := devicetest.Floats(t, x)
	if len(got) != len(want) {
		t.Fatalf("%s has %d elements, want %d", name, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= tolerance*max(1, math.Abs(want[i]))) {
			t.Errorf("%s: %v element %d is %v, want %v", name, x.DType(), i, got[i], want[i])
			return
		}
	}
}

const rows, width, outputs = 6, 37, 5

var labels = []int32{0, 36, 5, 5, 17, 1}

// layers pairs each function with a plain loop.
var layers = map[string]struct {
	shapes [][]int
	apply  func(in ...*axle.Tensor) *axle.Tensor
	plain  func(in [][]float64) []float64
}{
	"Linear": {
		[][]int{{2, 3, width}, {width, outputs}, {outputs}},
		func(in ...*axle.Tensor) *axle.Tensor { return nn.Linear(in[0], in[1], in[2]) },
		func(in [][]float64) (y []float64) {
			for row := range slices.Chunk(in[0], width) {
				for j, sum := range in[2] {
					for k, x := range row {
						sum += x * in[1][k*outputs+j]
					}
					y = append(y, sum)
				}
			}
			return y
		},
	},
	"Embedding": {
		[][]int{{width, outputs}},
		func(in ...*axle.Tensor) *axle.Tensor {
			ids := axle.FromSlice(in[0].Device(), labels, 2, 3)
			defer ids.Close()
			return nn.Embedding(in[0], ids)
		},
		func(in [][]float64) (y []float64) {
			for _, id := range labels {
				y = append(y, in[0][id*outputs:][:outputs]...)
			}
			return y
		},
	},
	"LayerNorm": {
		[][]int{{2, 3, width}, {width}, {width}},
		func(in ...*axle.Tensor) *axle.Tensor { return nn.LayerNorm(in[0], in[1], in[2], 0.01) },
		func(in [][]float64) (y []float64) {
			for row := range slices.Chunk(in[0], width) {
				var mean, variance float64
				for _, x := range row {
					mean += x / width
				}
				for _, x := range row {
					variance += (x - mean) * (x - mean) / width
				}
				for j, x := range row {
					y = append(y, (x-mean)/math.Sqrt(variance+0.01)*in[1][j]+in[2][j])
				}
			}
			return y
		},
	},
	"GELU": {
		[][]int{{rows, width}},
		func(in ...*axle.Tensor) *axle.Tensor { return nn.GELU(in[0]) },
		func(in [][]float64) (y []float64) {
			for _, x := range in[0] {
				y = append(y, x*math.Erfc(-x/math.Sqrt2)/2)
			}
			return y
		},
	},
	"CrossEntropy": {
		[][]int{{2, 3, width}},
		func(in ...*axle.Tensor) *axle.Tensor {
			truth := axle.FromSlice(in[0].Device(), labels, 2, 3)
			defer truth.Close()
			return nn.CrossEntropy(in[0], truth)
		},
		func(in [][]float64) []float64 {
			var loss float64
			for i, label := range labels {
				row, sum := in[0][i*width:][:width], 0.0
				for _, z := range row {
					sum += math.Exp(z)
				}
				loss -= math.Log(math.Exp(row[label])/sum) / rows
			}
			return []float64{loss}
		},
	},
}

func inputs(d *axle.Device, dt axle.DType, shapes [][]int) (values [][]float64, tensors []*axle.Tensor) {
	for i, shape := range shapes {
		n := 1
		for _, size := range shape {
			n *= size
		}
		values = append(values, sample(uint64(i), n))
		wide := axle.FromSlice(d, values[i], shape...)
		tensors = append(tensors, wide.Cast(dt))
		wide.Close()
	}
	return values, tensors
}

func TestLayersMatchPlainLoops(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for name, layer := range layers {
			for dt, tolerance := range tolerances {
				if name == "Linear" && dt.Bits() == 16 {
					tolerance *= 4 + 2 // the product is rounded before a bias of up to 4 is added
				}
				values, tensors := inputs(d, dt, layer.shapes)
				y := layer.apply(tensors...)
				if near(t, name, y, layer.plain(values), tolerance); y.DType() != dt {
					t.Errorf("%s of %v is %v", name, dt, y.DType())
				}
			}
		}
	})
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for name, layer := range layers {
		values, tensors := inputs(d, axle.Float64, layer.shapes)
		weights := sample(9, len(layer.plain(values)))
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
			return layer.apply(in...).Reshape(-1).Mul(axle.FromSlice(d, weights)).Sum()
		}, tensors...)
		for i, input := range values {
			const h = 1e-5
			want := make([]float64, len(input))
			for j, x := range input {
				for _, step := range []float64{h, -h} {
					input[j] = x + step
					for k, y := range layer.plain(values) {
						want[j] += weights[k] * y / (2 * step)
					}
				}
				input[j] = x
			}
			near(t, name, grads[i], want, 1e-6)
		}
	}
}

func TestLayersHoldNoMemory(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for name, layer := range layers {
		_, tensors := inputs(d, axle.Float32, layer.shapes)
		y := layer.apply(tensors...)
		axle.Close(tensors...)
		devicetest.Floats(t, y)
		if y.Close(); d.Stats().BuffersLive != 0 {
			t.Fatalf("%s left %d buffers", name, d.Stats().BuffersLive)
		}
	}
}

func TestHardValues(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	logits := axle.FromSlice(d, []float32{1e30, 1e30, float32(math.Inf(-1))}, 1, 3)
	loss, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
		return nn.CrossEntropy(in[0], axle.FromSlice(d, []uint8{1}))
	}, logits)
	near(t, "loss of huge and masked logits", loss, []float64{math.Ln2}, 1e-6)
	near(t, "its gradient", grads[0], []float64{0.5, -0.5, 0}, 1e-6)

	near(t, "LayerNorm far from zero", nn.LayerNorm(axle.FromSlice(d, []float32{1e6 - 1, 1e6 + 1}), nil, nil, 0), []float64{-1, 1}, 1e-6)
	large := axle.FromSlice(d, []float32{-60000, 60000}).Cast(axle.Float16)
	near(t, "LayerNorm whose squares overflow float16", nn.LayerNorm(large, nil, nil, 1e-5), []float64{-1, 1}, 0)
}

func TestDropout(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	const n = 100_000
	x := axle.Full(d, axle.Float32, 3, n)
	y := devicetest.Floats(t, nn.Dropout(random.Key(d, 1), x, 0.25))
	_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return nn.Dropout(random.Key(d, 1), in[0], 0.25).Sum().Mul(3) }, x)
	near(t, "gradient", grads[0], y, 1e-6)
	kept := slices.DeleteFunc(y, func(v float64) bool { return v == 0 })
	if math.Abs(float64(len(kept))-0.75*n) > 5*math.Sqrt(n*0.75*0.25) || slices.Min(kept) != 4 || slices.Max(kept) != 4 {
		t.Errorf("kept %d of %d, from %v to %v", len(kept), n, slices.Min(kept), slices.Max(kept))
	}
	near(t, "rate 0", nn.Dropout(nil, x, 0), slices.Repeat([]float64{3}, n), 0)
}

func TestInitLinear(t *testing.T) {
	w, b := nn.InitLinear(random.Key(devicetest.Open(t, "cpu"), 1), axle.Float32, 400, 200)
	near(t, "range and variance", axle.Stack(0, w.Min(), w.Max(), w.Square().Mean().Mul(30)), []float64{-0.1, 0.1, 30 * 2.0 / 600}, 2e-3)
	if near(t, "bias", b, make([]float64, 200), 0); !slices.Equal(w.Shape(), []int{400, 200}) {
		t.Errorf("w is %v", w.Shape())
	}
}

func TestInitConv(t *testing.T) {
	key := random.Key(devicetest.Open(t, "cpu"), 1)
	w, b := nn.InitConv(key, axle.Float32, 100, 150, 2, 3)
	near(t, "range and variance", axle.Stack(0, w.Min(), w.Max(), w.Square().Mean().Mul(30)), []float64{-0.1, 0.1, 30 * 2.0 / 600}, 2e-3)
	if near(t, "bias", b, make([]float64, 150), 0); !slices.Equal(w.Shape(), []int{150, 100, 2, 3}) {
		t.Errorf("w is %v", w.Shape())
	}
	for _, window := range [][]int{nil, {3, -1}} {
		w, _ = nn.InitConv(key, axle.Float32, 1, 1, window...)
		devicetest.Refused(t, w, axle.ErrShape)
	}
}

func TestIndexOutOfRange(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		square := axle.FromSlice(d, sample(1, 9), 3, 3)
		for _, index := range []int64{-1, 3, 1 << 32} {
			indices := axle.FromSlice(d, []int64{0, index, 2})
			loss, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return nn.CrossEntropy(in[0], indices) }, square)
			for name, x := range map[string]*axle.Tensor{"Embedding": nn.Embedding(square, indices), "loss": loss, "gradient": grads[0]} {
				if _, err := axle.Read[float64](x); !errors.Is(err, axle.ErrIndex) {
					t.Errorf("%s with index %d: got %v", name, index, err)
				}
			}
		}
	})
}

func TestBadLayerArguments(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, layer := range layers {
		_, in := inputs(d, axle.Float32, layer.shapes)
		in[0].Close()
		devicetest.Refused(t, layer.apply(in...), axle.ErrClosed)
		in[0] = nil
		devicetest.Refused(t, layer.apply(in...), nil, "nil")
	}
	floats := func(shape ...int) *axle.Tensor { return axle.Full(d, axle.Float32, 1, shape...) }
	ints := func(shape ...int) *axle.Tensor { return axle.Full(d, axle.Int32, 1, shape...) }
	devicetest.Refused(t, nn.Linear(floats(4, 3), floats(5, 3), nil), axle.ErrShape, "nn.Linear", "layers_test.go:", "[4 3]", "[5 3]")
	devicetest.Refused(t, nn.Linear(floats(4, 3), floats(3, 4), floats(4, 1)), axle.ErrShape, "b is [4 1]")
	devicetest.Refused(t, nn.Embedding(floats(4), ints(2)), axle.ErrShape, "table")
	devicetest.Refused(t, nn.Embedding(floats(4, 3), floats(2)), axle.ErrDType, "ids")
	devicetest.Refused(t, nn.LayerNorm(floats(), nil, nil, 0), axle.ErrShape, "scalar")
	devicetest.Refused(t, nn.LayerNorm(floats(4, 3), floats(4), nil, 0), axle.ErrShape, "gain")
	devicetest.Refused(t, nn.LayerNorm(floats(4, 3), nil, ints(3), 0), axle.ErrDType, "bias")
	devicetest.Refused(t, nn.LayerNorm(floats(4, 3), nil, nil, -1), nil, "epsilon")
	devicetest.Refused(t, nn.GELU(ints(3)), axle.ErrDType, "nn.GELU", "int32")
	devicetest.Refused(t, nn.Dropout(random.Key(d, 1), floats(3), 1), nil, "rate")
	devicetest.Refused(t, nn.Dropout(floats(2), floats(3), 0.5), axle.ErrDType, "key")
	devicetest.Refused(t, nn.CrossEntropy(floats(4, 3), ints(4, 1)), axle.ErrShape, "labels")
	devicetest.Refused(t, nn.CrossEntropy(floats(4, 3), floats(4)), axle.ErrDType, "labels")
}
