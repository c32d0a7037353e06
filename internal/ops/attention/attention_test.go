package attention_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ops/attention"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

func isXLA(d *axle.Device) bool { return strings.HasPrefix(d.Info().Spec, "xla") }

// run checks f against the plain loop, and returns the launches that it took.
func (p problem) run(t *testing.T, d *axle.Device, f axle.Func, in [][]float64) int {
	t.Helper()
	tensors := p.upload(t, d, in)
	before := d.Stats().Launches
	y := f(tensors...)[0]
	if err := axle.Eval(t.Context(), y); err != nil {
		t.Fatalf("%v: %v", p, err)
	}
	launches := int(d.Stats().Launches - before)
	p.compare(t, devicetest.Floats(t, y), p.plain(in))
	return launches
}

func TestEachFormIsOneLaunch(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, p := range []problem{
			{library, axle.Float32, 2, 4, 2, 37, 150, 24, 20, true, true, true, 3},
			{softmax, axle.Float16, 1, 3, 3, 70, 65, 64, 64, false, false, false, 0},
			{library, axle.BFloat16, 1, 2, 1, 19, 140, 32, 32, false, false, true, 0},
			{guarded, axle.Float32, 3, 2, 1, 1, 131, 128, 128, false, true, false, 0},
			{longhand, axle.Float64, 1, 1, 1, 9, 35, 5, 3, true, false, false, 0},
		} {
			if p.dtype == axle.Float64 && !slices.Contains(d.Info().DTypes, p.dtype) {
				continue
			}
			if launches := p.run(t, d, axle.Jit(p.apply), p.inputs()); launches != 1 && d.Info().Spec != "cpu:portable" {
				t.Errorf("%v took %d launches", p, launches)
			}
		}
	})
}

func TestOneQueryAgainstALongCache(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		p := problem{library, axle.Float32, 1, 2, 1, 1, 70001, 8, 4, false, true, false, 0}
		if launches := p.run(t, d, p.apply, p.inputs()); launches != 2 && !isXLA(d) {
			t.Errorf("%d launches, want one for the pieces and one to join them", launches)
		}
	})
}

// spoil puts a NaN or an infinity in each input in turn, at a place that some rows see and others do not.
// It also hides all keys, and the first ones.
// Matrix units, which only 16-bit dtypes use, may turn an infinite value into NaN.
func (p problem) spoil(check func(in [][]float64)) {
	for i := range 4 {
		for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			if i == 2 && p.dtype.Bits() == 16 && math.IsInf(x, 0) {
				continue
			}
			in := p.inputs()
			in[i][max(len(in[i])-2, 0)] = x
			check(in)
		}
	}
	for _, hidden := range []int{p.keys, p.keys - 5} {
		in := p.inputs()
		clear(in[4][:hidden])
		check(in)
	}
}

func TestNaNsAndInfinitiesSpreadAsInPlainLoops(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, form := range []form{library, softmax, guarded} {
			p := problem{form, axle.Float32, 1, 1, 1, 140, 135, 4, 4, true, true, true, 0}
			f := axle.Jit(p.apply)
			p.spoil(func(in [][]float64) { p.run(t, d, f, in) })
		}
	})
}

// These look like attention, but are not, or have a part that something else needs.
func TestLookalikesKeepTheirMeaning(t *testing.T) {
	const n = 3
	d := devicetest.Open(t, "cpu")
	x := []float64{0.5, -1, 2, 0.25, 1, -0.5, 1.5, 0, -2}
	type matrix func(i, j int) float64
	total := func(f func(k int) float64) (sum float64) {
		for k := range n {
			sum += f(k)
		}
		return sum
	}
	own := func(i, j int) float64 { return x[i*n+j] }
	times := func(a, b matrix) matrix {
		return func(i, j int) float64 { return total(func(k int) float64 { return a(i, k) * b(k, j) }) }
	}
	softmaxOf := func(a matrix) matrix {
		return func(i, j int) float64 { return 1 / total(func(k int) float64 { return math.Exp(a(i, k) - a(i, j)) }) }
	}
	turned := func(a matrix) matrix { return func(i, j int) float64 { return a(j, i) } }
	plus := func(a, b matrix) matrix { return func(i, j int) float64 { return a(i, j) + b(i, j) } }
	dots := times(own, own)
	weights := softmaxOf(dots)
	for name, c := range map[string]struct {
		apply func(x, dots *axle.Tensor) *axle.Tensor
		plain matrix
	}{
		"down the columns":     {func(x, s *axle.Tensor) *axle.Tensor { return s.Softmax(0).MatMul(x) }, times(turned(softmaxOf(turned(dots))), own)},
		"weights used again":   {func(x, s *axle.Tensor) *axle.Tensor { return s.Softmax(1).MatMul(x).Add(s.Softmax(1)) }, plus(times(weights, own), weights)},
		"weights as values":    {func(_, s *axle.Tensor) *axle.Tensor { return s.Softmax(1).MatMul(s.Softmax(1)) }, times(weights, weights)},
		"products as values":   {func(_, s *axle.Tensor) *axle.Tensor { return s.Softmax(1).MatMul(s) }, times(weights, dots)},
		"products turned, too": {func(x, s *axle.Tensor) *axle.Tensor { return s.Add(s.Transpose(1, 0)).Softmax(1).MatMul(x) }, times(softmaxOf(plus(dots, turned(dots))), own)},
		"two products":         {func(x, s *axle.Tensor) *axle.Tensor { return s.Add(x.Neg().MatMul(x.Neg())).Softmax(1).MatMul(x) }, times(softmaxOf(plus(dots, dots)), own)},
		"weights shared": {func(x, s *axle.Tensor) *axle.Tensor {
			return s.Softmax(1).MatMul(x).Add(s.Softmax(1).MatMul(x.Transpose(1, 0)))
		}, times(weights, plus(own, turned(own)))},
		"one after another": {func(x, s *axle.Tensor) *axle.Tensor { return s.Softmax(1).MatMul(x).Softmax(1).MatMul(x) }, times(softmaxOf(times(weights, own)), own)},
		"another row's sum": {
			func(x, s *axle.Tensor) *axle.Tensor {
				powers := s.Sub(s.Max(1).Unsqueeze(1)).Exp()
				return powers.Div(powers.Sum(1).Unsqueeze(0)).MatMul(x)
			},
			times(func(i, j int) float64 {
				return math.Exp(dots(i, j)-max(dots(i, 0), dots(i, 1), dots(i, 2))) * max(weights(j, 0), weights(j, 1), weights(j, 2))
			}, own),
		},
	} {
		in := axle.FromSlice(d, x, n, n)
		for i, got := range devicetest.Floats(t, c.apply(in, in.MatMul(in))) {
			if want := c.plain(i/n, i%n); !(math.Abs(got-want) < 1e-12) {
				t.Errorf("%s: element %d is %v, want %v", name, i, got, want)
			}
		}
	}
}

func (p problem) loss(in ...*axle.Tensor) *axle.Tensor { return p.apply(in...)[0].Sin().Sum() }

func (p problem) plainLoss(in [][]float64) (sum float64) {
	for _, y := range p.plain(in) {
		sum += math.Sin(y)
	}
	return sum
}

// So many scores are differentiated in blocks of queries, of which the last is short.
func TestGradientInBlocks(t *testing.T) {
	p := problem{library, axle.Float32, 1, 2, 1, 259, 1030, 3, 2, true, true, true, 4}
	in, directions := p.inputs(), p.inputs()
	var slopes []float64
	for i, direction := range directions[:4] {
		slices.Reverse(direction)
		const h = 1e-5
		slope := 0.0
		for _, step := range []float64{h, -h} {
			moved := slices.Clone(in)
			moved[i] = slices.Clone(in[i])
			for j, by := range direction {
				moved[i][j] += step * by
			}
			slope += p.plainLoss(moved) / (2 * step)
		}
		slopes = append(slopes, slope)
	}
	want := p.plainLoss(in)
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		if strings.HasPrefix(d.Info().Spec, "vulkan") && !d.Info().GPU {
			t.Skip("a software driver takes seconds to compile the ordinary products that this is made of")
		}
		value, grads := axle.Grad(p.loss, p.upload(t, d, in)...)
		if err := axle.Eval(t.Context(), append(grads, value)...); err != nil {
			t.Fatal(err)
		}
		if got := devicetest.Floats(t, value)[0]; !(math.Abs(got-want) < 1e-4) {
			t.Errorf("the loss is %v, want %v", got, want)
		}
		for i, slope := range slopes {
			got, size := 0.0, 0.0
			for j, g := range devicetest.Floats(t, grads[i]) {
				got, size = got+g*directions[i][j], size+math.Abs(g*directions[i][j])
			}
			if !(math.Abs(got-slope) <= 2e-5*size) {
				t.Errorf("the slope for input %d is %v, want %v", i, got, slope)
			}
		}
	})
}

// The loop that stands in for a derivative must not hide the attention from a Map, nor be wrong the second time.
func TestMapAndSecondDerivative(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	p := problem{library, axle.Float64, 1, 1, 1, 259, 1030, 3, 2, false, false, true, 0}
	in := p.inputs()
	tensors := p.upload(t, d, in)
	mapped := func(in ...*axle.Tensor) []*axle.Tensor {
		return axle.Map(func(q ...*axle.Tensor) []*axle.Tensor { return p.apply(slices.Concat(q, in[1:])...) })(in[0].BroadcastTo(2, 1, p.queries, 1, p.features))
	}
	p.compare(t, devicetest.Floats(t, mapped(tensors...)[0]), slices.Repeat(p.plain(in), 2))
	if peak, scores := d.Stats().BytesPeak, int64(8*p.queries*p.keys); peak > scores/4 {
		t.Errorf("the peak is %d bytes, and one row's scores are %d", peak, scores)
	}

	slope := func(gain ...*axle.Tensor) *axle.Tensor {
		_, grads := axle.Grad(func(gain ...*axle.Tensor) *axle.Tensor {
			return p.loss(slices.Concat([]*axle.Tensor{tensors[0].Mul(gain[0])}, tensors[1:])...)
		}, gain...)
		return grads[0]
	}
	_, curvature := axle.Grad(slope, axle.Full(d, axle.Float64, 1))
	const h = 1e-3
	want := 0.0
	for gain, weight := range map[float64]float64{1 - h: 1, 1: -2, 1 + h: 1} {
		scaled := slices.Clone(in)
		scaled[0] = slices.Clone(in[0])
		for i := range scaled[0] {
			scaled[0][i] *= gain
		}
		want += weight * p.plainLoss(scaled) / (h * h)
	}
	if got := devicetest.Floats(t, curvature[0])[0]; !(math.Abs(got-want) < 1e-4*math.Abs(want)) {
		t.Errorf("the second derivative is %v, want %v", got, want)
	}
}

func TestMemoryGrowsInStepWithLength(t *testing.T) {
	const length = 1024
	long := func(form form, length int) problem {
		return problem{form, axle.Float32, 1, 1, 1, length, length, 6, 6, false, true, true, 5}
	}
	for spec, forms := range map[string][]form{"cpu": {library, softmax}, "cpu:portable": {library}, "vulkan": {library}} {
		for _, form := range forms {
			d, p := devicetest.Open(t, spec), long(form, length)
			// One head cannot fill a real GPU, so there the keys are split, and a second launch joins the parts.
			if launches := p.run(t, d, p.apply, p.inputs()); launches != 1 && (launches != 2 || !d.Info().GPU) {
				t.Errorf("%s, form %d: %d launches", spec, form, launches)
			}
			// The inputs and the result are 100 bytes for each token, and one row of scores is 4,096.
			if peak := d.Stats().BytesPeak; peak > 256*length {
				t.Errorf("%s, form %d: the peak is %d bytes for each token", spec, form, peak/length)
			}
		}
	}
	var peaks []int64
	for _, length := range []int{2 * length, 4 * length} {
		d, p := devicetest.Open(t, "cpu"), long(library, length)
		value, grads := axle.Grad(p.loss, p.upload(t, d, p.inputs())...)
		if err := axle.Eval(t.Context(), append(grads, value)...); err != nil {
			t.Fatal(err)
		}
		peaks = append(peaks, d.Stats().BytesPeak)
	}
	if scores := int64(4 * 4 * length * 4 * length); peaks[1] > peaks[0]*21/10 || peaks[1] > scores/4 {
		t.Errorf("the gradient's peak goes from %d to %d bytes as the length doubles, and the scores would be %d", peaks[0], peaks[1], scores)
	}
}

func TestCooperativeMatrices(t *testing.T) {
	d := devicetest.Open(t, "vulkan")
	if !slices.Contains(d.Info().Features, "float16 matrices") {
		need.Missing(t, "coopmat", d.Info().Name+" has no cooperative matrices")
	}
	for _, dt := range []axle.DType{axle.Float16, axle.BFloat16} {
		if !slices.Contains(d.Info().Features, dt.String()+" matrices") {
			continue
		}
		for _, p := range []problem{
			{library, dt, 1, 2, 1, 37, 70, 24, 20, true, true, true, 0},
			{guarded, dt, 1, 1, 1, 20, 520, 16, 16, false, true, false, 0},
		} {
			f, in := axle.Jit(p.apply), p.inputs()
			p.spoil(func(in [][]float64) { p.run(t, d, f, in) })
			got := devicetest.Floats(t, f(p.upload(t, d, in)...)[0])
			want := p.plain(in)
			p.compare(t, got, want)
			for i, x := range want { // only the result is rounded
				if nearest := dtype.T(dt).Float(dtype.T(dt).FromFloat(x)); p.form == library && !(math.Abs(got[i]-x) <= math.Abs(nearest-x)+2e-5) {
					t.Fatalf("%v: element %d is %v, and %v is nearer to %v", p, i, got[i], nearest, x)
				}
			}
		}
	}
}

// With one feature or one key, a matmul simplifies to something else. Wide heads fit no kernel, and long ones then go by blocks.
var oddProblems = []problem{
	{library, axle.Float32, 2, 2, 1, 70, 90, 1, 5, true, true, true, 0},
	{library, axle.Float32, 1, 2, 2, 1, 300, 1, 1, false, true, false, 2},
	{library, axle.Float32, 1, 2, 1, 40, 1, 8, 8, true, false, false, 0},
	{library, axle.Float32, 1, 1, 1, 1, 1, 1, 1, false, false, true, 0},
	{library, axle.Float32, 1, 2, 1, 131, 2100, 3, 260, true, true, true, 0},
}

func TestOddSizes(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, p := range oddProblems {
			p.run(t, d, p.apply, p.inputs())
		}
	})
}

func TestWideHeadsDoNotStoreAllTheirScores(t *testing.T) {
	const length = 4096
	d := devicetest.Open(t, "cpu")
	p := problem{library, axle.Float32, 1, 1, 1, length, length, 2, 257, false, false, true, 0}
	expect.OK(t, axle.Eval(t.Context(), p.apply(p.upload(t, d, p.inputs())...)...))
	if peak, scores := d.Stats().BytesPeak, int64(4*length*length); peak > scores/2 {
		t.Errorf("the peak is %d bytes, and the scores would be %d", peak, scores)
	}
}

func TestInsideALoopKernel(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		const steps = 3
		p := problem{library, axle.Float32, 1, 2, 1, 3, 5, 4, 2, true, true, true, 0}
		everyStep := func(in ...*axle.Tensor) []*axle.Tensor {
			queries := in[0].BroadcastTo(slices.Concat([]int{steps}, in[0].Shape())...)
			_, stacked := axle.ScanRows([]*axle.Tensor{queries}, func(_, q []*axle.Tensor) (_, out []*axle.Tensor) {
				return nil, p.apply(slices.Concat(q, in[1:])...)
			})
			return []*axle.Tensor{stacked[0].Slice(0, steps-1, steps)}
		}
		if launches := p.run(t, d, everyStep, p.inputs()); launches > 3 {
			t.Errorf("%d launches", launches)
		}
	})
}

func TestAMapOfSmallAttentionsIsALoopKernel(t *testing.T) {
	const rows, length, features = 4096, 4, 4
	d := devicetest.Open(t, "cpu")
	x := axle.FromSlice(d, slices.Repeat([]float32{0.5}, rows*length*features), rows, 1, length, features)
	y := axle.Map(func(in ...*axle.Tensor) []*axle.Tensor {
		return []*axle.Tensor{attention.Attend(in[0], in[0], in[0], attention.Scoring{Scoring: graph.Scoring{Scale: scale}})}
	})(x)[0]
	expect.OK(t, axle.Eval(t.Context(), y))
	if launches := d.Stats().Launches; launches != 1 {
		t.Errorf("%d launches", launches)
	}
	if slices.ContainsFunc(devicetest.Floats(t, y), func(mean float64) bool { return mean != 0.5 }) {
		t.Error("a mean of equal values is another value")
	}
}
