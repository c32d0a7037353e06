package cpu

import (
	"math/rand/v2"
	"testing"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
)

// slide is one spatial axis of a convolution. Each element of the input is followed by gap zeros.
type slide struct{ size, gap, before, after, window, step, dilation int }

func (s slide) padded() int { return s.before + s.size*(1+s.gap) + s.after }
func (s slide) places() int { return (s.padded() - (s.window-1)*s.dilation - 1 + s.step) / s.step }

// source is the element that a tap of a window shows, if it shows one.
func (s slide) source(place, tap int) (int, bool) {
	at := place*s.step + tap*s.dilation - s.before
	return at / (1 + s.gap), at >= 0 && at%(1+s.gap) == 0 && at/(1+s.gap) < s.size
}

// convolution takes [images y x groups in] and weights [groups y x in out] to [groups images y x out].
type convolution struct {
	dtype                   dtype.T
	images, groups, in, out int
	y, x                    slide
	fixed                   bool
}

func (c convolution) rows() int { return c.images * c.y.places() * c.x.places() }
func (c convolution) k() int    { return c.y.window * c.x.window * c.in }

func (c convolution) graph() *graph.Graph {
	params := []*graph.Node{
		graph.NewParam(0, c.dtype, []int{c.images, c.y.size, c.x.size, c.groups * c.in}),
		graph.NewParam(1, c.dtype, []int{c.groups, c.k(), c.out}),
	}
	n := params[0]
	for i, s := range []slide{c.y, c.x} {
		outer, _, inner := graph.Around(n.Shape, 1+i)
		n = n.Reshape(outer*s.size, 1, inner).Pad(1, 0, s.gap, 0).Reshape(graph.WithDim(n.Shape, 1+i, s.size*(1+s.gap))...)
		n = n.Pad(1+i, s.before, s.after, 0)
	}
	for i, s := range []slide{c.y, c.x} {
		n = n.Windows(1+2*i, 0, s.places(), s.step, s.window, s.dilation)
	}
	n = n.Transpose(0, 1, 3, 2, 4, 5).Reshape(c.rows(), c.k()/c.in, c.groups, c.in).Transpose(2, 0, 1, 3)
	g := graph.New(params, []*graph.Node{n.Reshape(c.groups, c.rows(), c.k()).MatMul(params[1])})
	if c.fixed {
		g.ConstParams = 1
	}
	g, _ = g.Lower()
	return g
}

func (c convolution) want(input, weights []float64, at int) (sum float64) {
	group, row, out := at/c.out/c.rows(), at/c.out%c.rows(), at%c.out
	image := row / c.x.places() / c.y.places()
	for tap := range c.y.window * c.x.window {
		y, hasY := c.y.source(row/c.x.places()%c.y.places(), tap/c.x.window)
		x, hasX := c.x.source(row%c.x.places(), tap%c.x.window)
		for i := 0; hasY && hasX && i < c.in; i++ {
			sum += input[(((image*c.y.size+y)*c.x.size+x)*c.groups+group)*c.in+i] * weights[(group*c.k()+tap*c.in+i)*c.out+out]
		}
	}
	return sum
}

func randomConvolution(rng *rand.Rand, work int) convolution {
	pick := func(from ...int) int { return from[rng.IntN(len(from))] }
	side := func() slide {
		return slide{
			size:     pick(1, 2, 5, 7, 18),
			gap:      pick(0, 0, 0, 1, 2),
			before:   pick(0, 1, 1, 4),
			after:    pick(0, 1, 1, 3),
			window:   pick(1, 2, 3, 3),
			step:     pick(1, 1, 2, 3),
			dilation: pick(1, 1, 2),
		}
	}
	for {
		c := convolution{
			dtype:  []dtype.T{dtype.Float32, dtype.Float32, dtype.Float64, dtype.Int32}[rng.IntN(4)],
			images: pick(1, 1, 3),
			groups: pick(1, 1, 2),
			in:     pick(3, 16, 32, 32, 48, 64, 100, 320, 1024),
			out:    pick(3, 5, 16, 37, 270),
			y:      side(),
			x:      side(),
			fixed:  rng.IntN(2) == 0,
		}
		if c.y.places() > 0 && c.x.places() > 0 && c.groups*c.rows()*c.k()*max(c.out, 16) <= work {
			return c
		}
	}
}

func TestConvolution(t *testing.T) {
	onEachProcessor(t, 120, func(t *testing.T, d device.Device, rng *rand.Rand, _ int) {
		c := randomConvolution(rng, 1<<22)
		input, x := uploadRandom(t, d, c.dtype, c.images*c.y.size*c.x.size*c.groups*c.in, smallIntegers(rng))
		weights, w := uploadRandom(t, d, c.dtype, c.groups*c.k()*c.out, smallIntegers(rng))
		run, free := load(t, d, c.graph(), x, w)
		defer free()
		expect(t, c, run, c.dtype, c.groups*c.rows()*c.out, func(at int) float64 { return c.want(input, weights, at) })
	})
}
