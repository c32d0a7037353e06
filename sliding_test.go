package axle_test

import (
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

// checkView checks a view of the middle axis of [2 length 3], which takes the given places: its values, also
// under Map, and its gradient.
func checkView(t *testing.T, d *axle.Device, length int, taken []int, view func(x *axle.Tensor, axis int) *axle.Tensor) {
	t.Helper()
	x := axle.Arange(d, axle.Float32, 2*length*3).Reshape(2, length, 3)
	if err := axle.Eval(t.Context(), x); err != nil {
		t.Fatal(err)
	}
	var want []float32
	slopes := make([]float32, x.Size())
	for i := range 2 * len(taken) * 3 {
		at := (i/3/len(taken)*length+taken[i/3%len(taken)])*3 + i%3
		want = append(want, float32(at))
		slopes[at] += float32(i)
	}
	mapped := axle.Map(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{view(in[0], 0)} })(x)[0]
	_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
		return view(in[0], 1).Reshape(-1).Mul(axle.Arange(d, axle.Float32, len(want))).Sum()
	}, x)
	got := devicetest.Read[float32](t, axle.Concat(0, view(x, -2).Reshape(-1), mapped.Reshape(-1), grads[0].Reshape(-1)))
	if all := slices.Concat(want, want, slopes); !slices.Equal(got, all) {
		t.Errorf("places %v of %d:\ngot  %v\nwant %v", taken, length, got, all)
	}
}

func TestWindowsAndStride(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		windows, steps := [][4]int{{11, 3, 2, 1}, {12, 2, 3, 2}}, []int{-3}
		if d.Info().Spec == "cpu" {
			steps = []int{1, 2, -1, -2, -3, 16, -40, 40}
			for i := range 36 {
				windows = append(windows, [4]int{9 + i%8, 1 + i%4, 1 + i/4%3, 1 + i/12})
			}
		}
		for _, w := range windows {
			length, size, step, dilation := w[0], w[1], w[2], w[3]
			var taken []int
			for first := 0; first+(size-1)*dilation < length; first += step {
				for j := range size {
					taken = append(taken, first+j*dilation)
				}
			}
			checkView(t, d, length, taken, func(x *axle.Tensor, axis int) *axle.Tensor { return x.Windows(axis, size, step, dilation) })
		}
		for _, step := range steps {
			const length = 32
			var taken []int
			for at := map[bool]int{true: length - 1}[step < 0]; at >= 0 && at < length; at += step {
				taken = append(taken, at)
			}
			checkView(t, d, length, taken, func(x *axle.Tensor, axis int) *axle.Tensor { return x.Stride(axis, step) })
		}
		x := axle.Arange(d, axle.Int32, 4)
		// A loop may update its state in place, but not while it reads it backward.
		final, _ := axle.Scan(3, func(carry []*axle.Tensor) (next, _ []*axle.Tensor) {
			return []*axle.Tensor{carry[0].Stride(0, -1).Add(1)}, nil
		}, x)
		if got, want := devicetest.Read[int32](t, final[0]), []int32{6, 5, 4, 3}; !slices.Equal(got, want) {
			t.Errorf("three reversals give %v, want %v", got, want)
		}
		devicetest.Refused(t, x.Stride(0, 0), axle.ErrShape, "step")
		devicetest.Refused(t, x.Windows(0, 3, 1, 2), axle.ErrShape, "does not fit")
		devicetest.Refused(t, x.Windows(0, 1, 0, 1), axle.ErrShape, "positive")
	})
}
