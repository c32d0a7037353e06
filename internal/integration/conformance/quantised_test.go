package conformance

import (
	"fmt"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

// level is a repeatable integer in [0, n).
func level(i, n int) int { return int(uint32(i)*2654435761>>16) % n }

// stored makes an evaluated tensor of small integers.
func stored(t *testing.T, d *axle.Device, dt axle.DType, at func(i int) int, shape ...int) *axle.Tensor {
	wide := axle.FromSlice(d, tabulate(product(shape), func(i int) int32 { return int32(at(i)) }), shape...)
	x := wide.Cast(dt)
	must(t, axle.Eval(t.Context(), x))
	closeAll(t, wide)
	return x
}

// The scales are powers of two, so every order of summing is exact.
func TestQuantisedWeightsStayNarrow(t *testing.T) {
	const block = 32
	for number, c := range []struct {
		dtype      axle.DType
		rows, k, n int
		byColumn   bool // the weights are stored transposed, with a scale for each block of a column
	}{
		{axle.Uint8, 1, 256, 200, false}, {axle.Int8, 3, 256, 131, true}, {axle.Int8, 200, 96, 352, false},
		{axle.Uint4, 1, 256, 200, true}, {axle.Int4, 1, 96, 352, false}, {axle.Uint4, 20, 320, 131, true}, {axle.Int4, 9, 96, 351, false},
		{axle.Uint2, 2, 256, 200, true}, {axle.Int2, 20, 96, 352, false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			onCompilers(t, func(t *testing.T, d *axle.Device) {
				if d.Info().Spec != "cpu" && number%3 != 2 {
					t.Skip("a sample is enough where kernels are slow to compile or to run")
				}
				weight := func(i int) int {
					if c.dtype.IsSigned() {
						return level(i, 1<<c.dtype.Bits()) - 1<<(c.dtype.Bits()-1)
					}
					return level(i, 1<<c.dtype.Bits())
				}
				scale, input := func(i int) int { return 1 << level(i, 3) }, func(i int) int { return level(i, 5) - 2 }
				shape, scales := []int{c.k, c.n}, []int{c.n}
				places := func(k, j int) (weight, scale int) { return k*c.n + j, j }
				if c.byColumn {
					shape, scales = []int{c.n, c.k / block, block}, []int{c.n, c.k / block, 1}
					places = func(k, j int) (weight, scale int) { return j*c.k + k, (j*c.k + k) / block }
				}
				w := stored(t, d, c.dtype, weight, shape...).Cast(axle.Int32).Sub(1).Cast(axle.Float32).Mul(stored(t, d, axle.Float32, scale, scales...))
				if c.byColumn {
					w = w.Reshape(c.n, c.k).Transpose()
				}
				x := stored(t, d, axle.Float32, input, c.rows, c.k)
				want := tabulate(c.rows*c.n, func(at int) (sum float32) {
					for k := range c.k {
						i, s := places(k, at%c.n)
						sum += float32(input(at/c.n*c.k+k) * (weight(i) - 1) * scale(s))
					}
					return sum
				})
				f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].MatMul(w)) })
				before := d.Stats().BytesLive
				for range 2 {
					y := f(x)[0]
					expect(t, y, want...)
					closeAll(t, y)
				}
				ragged := c.dtype.Bits() < 8 && shape[len(shape)-1]%2 != 0 // a CPU widens such rows once
				if kept := d.Stats().BytesLive - before; kept > int64(c.k*c.n/8) && !ragged {
					t.Errorf("%d more bytes are kept for %d weights", kept, c.k*c.n)
				}
			})
		})
	}
}

func TestQuantisedConvolutionWeightsStayNarrow(t *testing.T) {
	const in, out, taps, length = 64, 96, 3, 10
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		weight, scale, input := func(i int) int { return level(i, 256) - 128 }, func(i int) int { return 1 << level(i, 3) }, func(i int) int { return level(i, 5) - 2 }
		w := stored(t, d, axle.Int8, weight, out, in, taps).Cast(axle.Float32).Mul(stored(t, d, axle.Float32, scale, out, 1, 1))
		x := stored(t, d, axle.Float32, input, 1, in, length)
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
			return list(nn.Conv(in[0], w, nil, 1, nn.Sliding{Pad: []int{1}}))
		})
		before := d.Stats().BytesLive
		y := f(x)[0]
		expect(t, y, tabulate(out*length, func(at int) (sum float32) {
			for i := range in * taps {
				if place := at%length + i%taps - 1; place >= 0 && place < length {
					sum += float32(input(i/taps*length+place) * weight(at/length*in*taps+i) * scale(at/length))
				}
			}
			return sum
		})...)
		closeAll(t, y)
		if kept := d.Stats().BytesLive - before; kept > int64(w.Size()*5/4) {
			t.Errorf("%d more bytes are kept for %d weights; want at most a reordered copy", kept, w.Size())
		}
	})
}

func TestQuantisedLeftOperandStaysNarrow(t *testing.T) {
	const m, k, n = 150, 128, 20
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		weight, input := func(i int) int { return level(i, 256) }, func(i int) int { return level(i, 5) - 2 }
		w, x := stored(t, d, axle.Uint8, weight, m, k).Cast(axle.Float32).Mul(4), stored(t, d, axle.Float32, input, k, n)
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(w.MatMul(in[0])) })
		before := d.Stats().BytesLive
		y := f(x)[0]
		expect(t, y, tabulate(m*n, func(at int) (sum float32) {
			for i := range k {
				sum += float32(4 * weight(at/n*k+i) * input(i*n+at%n))
			}
			return sum
		})...)
		closeAll(t, y)
		if kept := d.Stats().BytesLive - before; kept > m*k/8 {
			t.Errorf("%d more bytes are kept for %d weights", kept, m*k)
		}
	})
}

// A CPU sums stretches of these in float32, which must stop short of where that rounds.
func TestProductsOfBytesAreExact(t *testing.T) {
	const m, k, n = 7, 1100, 9
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, offset := range []int{0, -200} {
			high := func(i int) int { return 255 - level(i, 2) }
			left, right := stored(t, d, axle.Uint8, high, m, k), stored(t, d, axle.Uint8, high, k, n)
			y := left.Cast(axle.Int32).Sub(offset).MatMul(right.Cast(axle.Int32))
			expect(t, y, tabulate(m*n, func(at int) (sum int32) {
				for i := range k {
					sum += int32((high(at/n*k+i) - offset) * high(i*n+at%n))
				}
				return sum
			})...)
			closeAll(t, left, right)
		}
	})
}
