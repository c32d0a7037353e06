package nn_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/nn"
)

// geometry is a window's path over an image.
type geometry struct {
	nn.Sliding
	image, window, result []int
}

func randomGeometry(rng *rand.Rand, rank int) (g geometry) {
	for range rank {
		size, stride, dilation := 1+rng.IntN(3), 1+rng.IntN(3), 1+rng.IntN(2)
		pad, padEnd := rng.IntN(size), rng.IntN(size)
		reach := (size - 1) * dilation
		image := reach + 2 + rng.IntN(12/rank)
		g.Stride, g.Dilation = append(g.Stride, stride), append(g.Dilation, dilation)
		g.Pad, g.PadEnd = append(g.Pad, pad), append(g.PadEnd, padEnd)
		g.image, g.window = append(g.image, image), append(g.window, size)
		g.result = append(g.result, (image+pad+padEnd-reach-1)/stride+1)
	}
	return g
}

// visit calls f with the flat places of each result, window element and image element that meet.
func (g geometry) visit(f func(result, tap, pixel int)) {
	for r, at := range places(g.result...) {
		for tap, within := range places(g.window...) {
			pixel, inside := 0, true
			for a, size := range g.image {
				p := at[a]*g.Stride[a] + within[a]*g.Dilation[a] - g.Pad[a]
				pixel, inside = pixel*size+p, inside && p >= 0 && p < size
			}
			if inside {
				f(r, tap, pixel)
			}
		}
	}
}

func (g geometry) convolutions(batch, groups, in, out int) (forward, transposed trial) {
	pixels, results, taps := count(g.image), count(g.result), count(g.window)
	each := func(f func(x, w, y int)) {
		g.visit(func(r, tap, pixel int) {
			for n := range batch {
				for o := range groups * out {
					for c := range in {
						f(((n*groups+o/out)*in+c)*pixels+pixel, (o*in+c)*taps+tap, (n*groups*out+o)*results+r)
					}
				}
			}
		})
	}
	biases := func(b []float64, size int) (y []float64) {
		for i := range batch * len(b) * size {
			y = append(y, b[i/size%len(b)])
		}
		return y
	}
	w := append([]int{groups * out, in}, g.window...)
	back := g.Sliding
	back.PadEnd = nil
	for a, size := range g.image {
		back.PadEnd = append(back.PadEnd, (g.result[a]-1)*g.Stride[a]+(g.window[a]-1)*g.Dilation[a]+1-g.Pad[a]-size)
	}
	return trial{
			[][]int{append([]int{batch, groups * in}, g.image...), w, {groups * out}},
			func(v ...*axle.Tensor) *axle.Tensor { return nn.Conv(v[0], v[1], v[2], groups, g.Sliding) },
			func(v [][]float64) []float64 {
				sums := biases(v[2], results)
				each(func(x, w, y int) { sums[y] += v[0][x] * v[1][w] })
				return sums
			},
		}, trial{
			[][]int{append([]int{batch, groups * out}, g.result...), w, {groups * in}},
			func(v ...*axle.Tensor) *axle.Tensor { return nn.ConvTranspose(v[0], v[1], v[2], groups, back) },
			func(v [][]float64) []float64 {
				sums := biases(v[2], pixels)
				each(func(x, w, y int) { sums[x] += v[0][y] * v[1][w] })
				return sums
			},
		}
}

func TestConvolutions(t *testing.T) {
	rng, trials := rand.New(rand.NewPCG(1, 2)), make(map[string]trial)
	for i := range 24 {
		g := randomGeometry(rng, 1+i%3)
		trials[fmt.Sprint("forward ", i)], trials[fmt.Sprint("transposed ", i)] = g.convolutions(1+rng.IntN(2), 1+rng.IntN(3), 1+rng.IntN(3), 1+rng.IntN(3))
	}
	for i := range 12 { // the gradient for x is a convolution of its own
		g := randomGeometry(rng, 1+i%3)
		for a := range g.image {
			g.window[a], g.Stride[a], g.Pad[a], g.PadEnd[a] = 2+rng.IntN(2), 1, rng.IntN(6)-1, rng.IntN(6)-1
			g.image[a] += 6
			g.result[a] = g.image[a] + g.Pad[a] + g.PadEnd[a] - (g.window[a]-1)*g.Dilation[a]
		}
		trials[fmt.Sprint("dense ", i)], _ = g.convolutions(1+rng.IntN(2), 1+rng.IntN(2), 1+rng.IntN(2), 2+rng.IntN(2))
	}
	one, two := []int{1, 1}, []int{2, 2}
	same := geometry{nn.Sliding{Stride: one, Dilation: one, Pad: one}, []int{15, 14}, []int{3, 3}, []int{15, 14}}
	halving := geometry{nn.Sliding{Stride: two, Dilation: one, Pad: one}, []int{15, 14}, []int{3, 3}, []int{8, 7}}
	trials["tiled"], _ = same.convolutions(2, 1, 32, 72)
	trials["tiled, strided"], _ = halving.convolutions(1, 1, 35, 20)
	_, trials["tiled, transposed"] = halving.convolutions(1, 2, 9, 32)
	trials["depthwise"], _ = halving.convolutions(2, 20, 1, 1)
	checkAll(t, trials, "forward 1", "transposed 4", "tiled", "depthwise")
}

func (g geometry) pool(apply func(*axle.Tensor, []int, nn.Sliding) *axle.Tensor, join func([]float64) float64) trial {
	const planes = 6
	// The ramp breaks ties, at which a maximum has no slope.
	ramp := make([]float32, planes*count(g.image))
	for i := range ramp {
		ramp[i] = float32(i) / float32(16*len(ramp))
	}
	shape := append([]int{2, planes / 2}, g.image...)
	return trial{
		[][]int{shape},
		func(v ...*axle.Tensor) *axle.Tensor {
			if v[0].Rank() > 0 {
				v[0] = v[0].Add(axle.FromSlice(v[0].Device(), ramp, shape...))
			}
			return apply(v[0], g.window, g.Sliding)
		},
		func(v [][]float64) (y []float64) {
			for plane := range planes {
				seen := make([][]float64, count(g.result))
				g.visit(func(r, _, pixel int) {
					at := plane*count(g.image) + pixel
					seen[r] = append(seen[r], v[0][at]+float64(ramp[at]))
				})
				for _, window := range seen {
					y = append(y, join(window))
				}
			}
			return y
		},
	}
}

func TestPools(t *testing.T) {
	rng, trials := rand.New(rand.NewPCG(3, 4)), make(map[string]trial)
	for i := range 9 {
		g := randomGeometry(rng, 1+i%3)
		trials[fmt.Sprint("max ", i)], trials[fmt.Sprint("average ", i)] = g.pool(nn.MaxPool, slices.Max), g.pool(nn.AvgPool, mean)
	}
	two := []int{2, 2}
	large := geometry{nn.Sliding{Stride: two, Dilation: []int{1, 1}, Pad: []int{1, 1}}, []int{61, 58}, []int{3, 3}, []int{31, 29}}
	trials["large average"] = large.pool(nn.AvgPool, mean)
	checkAll(t, trials, "max 1")
}

func TestConvolutionStoresNoWindows(t *testing.T) {
	convolve := func(v ...*axle.Tensor) *axle.Tensor { return nn.Conv(v[0], v[1], nil, 1, nn.Sliding{Pad: []int{2}}) }
	for name, f := range map[string]axle.Func{
		"forward": func(v ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{convolve(v...)} },
		"gradient": func(v ...*axle.Tensor) []*axle.Tensor {
			_, grads := axle.Grad(func(v ...*axle.Tensor) *axle.Tensor { return convolve(v...).Tanh().Sum() }, v...)
			return grads
		},
	} {
		d := devicetest.Open(t, "cpu")
		_, v := inputs(d, axle.Float32, [][]int{{1, 16, 96, 96}, {16, 16, 5, 5}})
		if err := axle.Eval(t.Context(), v...); err != nil {
			t.Fatal(err)
		}
		d.ResetStats()
		if err := axle.Eval(t.Context(), f(v...)...); err != nil {
			t.Fatal(err)
		}
		if peak, image := d.Stats().BytesPeak, int64(4*v[0].Size()); peak > 8*image {
			t.Errorf("%s: the peak is %d times the image, whose windows are 25 times", name, peak/image)
		}
	}
}

func TestTransposesCancelBetweenConvolutions(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	_, v := inputs(d, axle.Float32, [][]int{{1, 16, 20, 20}, {16, 16, 1, 1}, {16, 16, 3, 3}})
	launches := func(layers int) int64 {
		x := nn.Conv(v[0], v[1], nil, 1, nn.Sliding{})
		for range layers {
			x = x.Add(nn.Conv(x, v[2], nil, 1, nn.Sliding{Pad: []int{1}})).Relu()
		}
		err := axle.Eval(t.Context(), v...)
		d.ResetStats()
		if err := errors.Join(err, axle.Eval(t.Context(), x)); err != nil {
			t.Fatal(err)
		}
		return d.Stats().Launches
	}
	if more := launches(3) - launches(2); more > 3 {
		t.Errorf("a layer takes %d launches; want one each to pad, to pack the weights and to multiply", more)
	}
}

func TestImageLayersHoldNoMemoryAndTakeEmptyBatches(t *testing.T) {
	d, s := devicetest.Open(t, "cpu"), nn.Sliding{Pad: []int{1}}
	for name, f := range map[string]func(x, w *axle.Tensor) *axle.Tensor{
		"Conv":          func(x, w *axle.Tensor) *axle.Tensor { return nn.Conv(x, w, nil, 1, s) },
		"ConvTranspose": func(x, w *axle.Tensor) *axle.Tensor { return nn.ConvTranspose(x, w, nil, 1, s) },
		"MaxPool":       func(x, _ *axle.Tensor) *axle.Tensor { return nn.MaxPool(x, []int{3, 3}, s) },
		"AvgPool":       func(x, _ *axle.Tensor) *axle.Tensor { return nn.AvgPool(x, []int{3, 3}, s) },
		"InstanceNorm":  func(x, _ *axle.Tensor) *axle.Tensor { return nn.InstanceNorm(x, nil, nil, 1) },
		"Resize":        func(x, _ *axle.Tensor) *axle.Tensor { return nn.Resize(x, nn.ResizeCubic, 3, 9) },
		"Attention":     func(x, _ *axle.Tensor) *axle.Tensor { return nn.Attention(x, x, x, nn.AttentionOptions{Causal: true}) },
	} {
		for _, dt := range []axle.DType{axle.Float32, axle.BFloat16} {
			for _, batch := range []int{0, 2} {
				_, v := inputs(d, dt, [][]int{{batch, 2, 5, 5}, {2, 2, 3, 3}})
				y := f(v[0], v[1])
				if devicetest.Floats(t, y); y.Dim(0) != batch || y.DType() != dt {
					t.Errorf("%s of %d %v images is %v%v", name, batch, dt, y.DType(), y.Shape())
				}
				if axle.Close(append(v, y)...); d.Stats().BuffersLive != 0 {
					t.Fatalf("%s leaves %d buffers", name, d.Stats().BuffersLive)
				}
			}
		}
		if f(nil, nil).Err() == nil {
			t.Errorf("%s took nil", name)
		}
	}
}

func TestBadWindowsAreRefused(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	_, v := inputs(d, axle.Float32, [][]int{{1, 4, 5, 5}, {6, 2, 3, 3}})
	x, w := v[0], v[1]
	devicetest.Refused(t, nn.Conv(x, w, nil, 1, nn.Sliding{}), axle.ErrShape, "nn.Conv", "1 groups")
	devicetest.Refused(t, nn.Conv(x, w, nil, 0, nn.Sliding{}), axle.ErrShape, "0 groups")
	devicetest.Refused(t, nn.Conv(x, w.Cast(axle.Float16), nil, 2, nn.Sliding{}), axle.ErrDType)
	devicetest.Refused(t, nn.Conv(x, w, nil, 2, nn.Sliding{Stride: []int{1, 1, 1}}), axle.ErrShape, "Stride")
	devicetest.Refused(t, nn.Conv(x, w, nil, 2, nn.Sliding{Dilation: []int{3}}), axle.ErrShape, "does not fit")
	devicetest.Refused(t, nn.ConvTranspose(x, w, nil, 2, nn.Sliding{}), axle.ErrShape)
	devicetest.Refused(t, nn.MaxPool(x, []int{2, 0}, nn.Sliding{}), axle.ErrShape)
	devicetest.Refused(t, nn.AvgPool(x, []int{2}, nn.Sliding{}), axle.ErrShape)
	devicetest.Refused(t, nn.GroupNorm(x, 3, nil, nil, 0), axle.ErrShape, "groups")
	devicetest.Refused(t, nn.Resize(x, nn.ResizeLinear, 0), axle.ErrShape)
}
