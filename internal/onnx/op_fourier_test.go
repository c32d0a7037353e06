package onnx_test

import (
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// The node tests' transforms are all too short to be split.
func TestLongTransformsMatchGonum(t *testing.T) {
	d, r := devicetest.Open(t, "cpu"), rand.New(rand.NewPCG(1, 2))
	m := load(t, d, modelOf(input("x"), step("DFT", "x", "y"), step("DFT", "y", "back", sub(5, text(1, "inverse"), integer(3, 1))), output("y"), output("back")))
	for _, n := range []int{1, 521, 1000, 2 * 3 * 7 * 521} {
		x, parts := make([]complex128, n), make([]float32, 0, 2*n)
		for i := range x {
			parts = append(parts, r.Float32()-0.5, r.Float32()-0.5)
			x[i] = complex(float64(parts[2*i]), float64(parts[2*i+1]))
		}
		out := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": axle.FromSlice(d, parts, 1, n, 2)}))
		for name, want := range map[string][]complex128{"y": fourier.NewCmplxFFT(n).Coefficients(nil, x), "back": x} {
			got := devicetest.Floats(t, out[name])
			var wrong, whole float64
			for i, w := range want {
				wrong, whole = wrong+cmplx.Abs(complex(got[2*i], got[2*i+1])-w), whole+cmplx.Abs(w)
			}
			if !(wrong < 2e-6*whole) {
				t.Errorf("%s of length %d is off by %.2g", name, n, wrong/whole)
			}
		}
	}
}
