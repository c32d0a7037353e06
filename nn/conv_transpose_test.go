package nn_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/nn"
)

// spreadOver is the geometry of a transposed convolution of so many places, with the same path along each axis.
func spreadOver(places []int, size, stride, dilation, pad, padEnd int) (g geometry) {
	for _, n := range places {
		g.Stride, g.Dilation, g.Pad = append(g.Stride, stride), append(g.Dilation, dilation), append(g.Pad, pad)
		g.window, g.result = append(g.window, size), append(g.result, n)
		g.image = append(g.image, (n-1)*stride+(size-1)*dilation+1-pad-padEnd)
	}
	return g
}

func TestConvTransposeInEachOfItsForms(t *testing.T) {
	trials := make(map[string]trial)
	_, trials["even phases"] = spreadOver([]int{7, 8}, 4, 2, 1, 1, 1).convolutions(2, 1, 3, 2)
	_, trials["uneven phases"] = spreadOver([]int{5, 6}, 3, 2, 1, 1, 0).convolutions(1, 2, 2, 3)
	_, trials["added into place"] = spreadOver([]int{2, 3}, 7, 2, 3, 2, -1).convolutions(2, 2, 2, 1)
	_, trials["gaps"] = spreadOver([]int{3, 4}, 2, 7, 2, -2, 1).convolutions(1, 1, 2, 2)
	_, trials["depthwise"] = spreadOver([]int{9, 5}, 4, 2, 1, 1, 1).convolutions(1, 5, 1, 1)
	_, trials["zeros skipped"] = spreadOver([]int{5, 4}, 3, 2, 1, 1, 0).convolutions(1, 1, 6, 32)
	rng := rand.New(rand.NewPCG(3, 4))
	for i := 0; len(trials) < 60; i++ {
		var g geometry
		for range 1 + i%2 {
			a := spreadOver([]int{1 + rng.IntN(9)}, 1+rng.IntN(8), 1+rng.IntN(6), 1+rng.IntN(4), rng.IntN(12)-3, rng.IntN(12)-3)
			g.Stride, g.Dilation, g.Pad = append(g.Stride, a.Stride[0]), append(g.Dilation, a.Dilation[0]), append(g.Pad, a.Pad[0])
			g.window, g.result, g.image = append(g.window, a.window[0]), append(g.result, a.result[0]), append(g.image, max(a.image[0], 1))
		}
		_, trials[fmt.Sprint("random ", i)] = g.convolutions(1, 1+rng.IntN(2), 1+rng.IntN(2), 1+rng.IntN(2))
	}
	checkAll(t, trials, "uneven phases", "added into place", "gaps")
}

// The products of the result and of both its gradients are counted, and memory is measured, against the useful work.
func TestConvTransposeCostFollowsTheWork(t *testing.T) {
	for name, c := range map[string]struct {
		x, w                     []int
		groups, stride, dilation int
	}{
		"an inverse STFT":     {x: []int{1, 514, 40}, w: []int{514, 1, 512}, groups: 1, stride: 128, dilation: 1},
		"a few frames":        {x: []int{1, 66, 2}, w: []int{66, 1, 1024}, groups: 1, stride: 16, dilation: 1},
		"one pixel":           {x: []int{4, 24, 1, 1}, w: []int{24, 8, 8, 8}, groups: 1, stride: 1, dilation: 1},
		"a long dilation":     {x: []int{1, 24, 10}, w: []int{24, 8, 16}, groups: 1, stride: 1, dilation: 50},
		"coprime":             {x: []int{1, 24, 12, 12}, w: []int{24, 8, 7, 7}, groups: 1, stride: 5, dilation: 3},
		"groups":              {x: []int{1, 48, 16, 16}, w: []int{48, 8, 9, 9}, groups: 2, stride: 4, dilation: 1},
		"a volume":            {x: []int{1, 24, 8, 8, 8}, w: []int{24, 8, 4, 4, 4}, groups: 1, stride: 3, dilation: 1},
		"beyond their window": {x: []int{1, 24, 6, 6}, w: []int{24, 8, 2, 2}, groups: 1, stride: 16, dilation: 1},
	} {
		d := devicetest.Open(t, "cpu")
		_, v := inputs(d, axle.Float32, [][]int{c.x, c.w})
		spread := func(v ...*axle.Tensor) *axle.Tensor {
			return nn.ConvTranspose(v[0], v[1], nil, c.groups, nn.Sliding{Stride: []int{c.stride}, Dilation: []int{c.dilation}})
		}
		profile := expect.Must(d.Profile(t.Context(), func() error {
			loss, grads := axle.Grad(func(v ...*axle.Tensor) *axle.Tensor { return spread(v...).Square().Sum() }, v...)
			return axle.Eval(t.Context(), append(grads, loss)...)
		}))
		var flops int64
		for _, k := range profile.Kernels {
			if strings.HasPrefix(k.Name, "matmul") {
				flops += k.Flops
			}
		}
		terms := v[0].Size() / c.x[1] * c.groups * count(c.w[1:]) // before the channels are summed, there are these times in/groups
		if useful := int64(3 * 2 * terms * c.x[1] / c.groups); flops < useful/2 || flops > 2*useful {
			t.Errorf("%s: %d flops, for %d useful ones", name, flops, useful)
		}
		if peak, sizes := d.Stats().BytesPeak, int64(4*(terms+v[0].Size()+v[1].Size()+spread(v...).Size())); peak > 8*sizes {
			t.Errorf("%s: %d bytes at the peak, for operands, terms and a result of %d", name, peak, sizes)
		}
	}
}

func TestConvTransposeKeepsAnInfinityInItsWindow(t *testing.T) {
	d, inf := devicetest.Open(t, "cpu"), float32(math.Inf(1))
	x, w := axle.FromSlice(d, []float32{1, inf, 2, 3}, 1, 1, 4), axle.Full(d, axle.Float32, 1, 1, 1, 3)
	expect.Same(t, devicetest.Read[float32](t, nn.ConvTranspose(x, w, nil, 1, nn.Sliding{Stride: []int{2}})), []float32{1, 1, inf, inf, inf, 2, 5, 3, 3})
	devicetest.Refused(t, nn.ConvTranspose(x, w, nil, 1, nn.Sliding{Pad: []int{3}}), axle.ErrShape, "leaves no result")
}
