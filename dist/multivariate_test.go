package dist_test

import (
	"math"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/random"
)

func TestCategorical(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	weights, x := vector(d, 1, 0, 3, 0), vector(d, 0, 1, 2, 4, -1, 0.5, nan)
	want := floats{math.Log(0.25), -inf, math.Log(0.75), -inf, -inf, -inf, nan}
	for name, of := range map[string]dist.Distribution{
		"weights": dist.Categorical(weights),
		"logits":  dist.CategoricalLogit(weights.Log().Add(1000)),
		"batch":   dist.Categorical(weights.Reshape(1, 4)),
	} {
		agree(t, name, of.LogProb(x), want, 1e-12)
		fits(t, name, devicetest.Floats(t, of.Sample(random.Key(d, 1), axle.Int64, 20_000)), floats{-1, 0, 1, 2}, floats{0, 0.25, 0.25, 1})
	}
	slope := gradient(func(w *axle.Tensor) *axle.Tensor { return dist.Categorical(w).LogProb(vector(d, 2, 7)).Sum() }, weights)
	agree(t, "slope", slope, floats{-0.25, -0.25, 1.0/3 - 0.25, -0.25}, 1e-14)
	rows := dist.CategoricalLogit(vector(d, 0, 0, -800, 0).Reshape(2, 2))
	agree(t, "rows", rows.LogProb(axle.FromSlice(d, []int64{0, 1}, 2, 1)), floats{-math.Ln2, -800, -math.Ln2, 0}, 1e-14)
	agree(t, "negative", dist.Categorical(vector(d, 2, -1)).LogProb(vector(d, 0)), floats{nan}, 0)
	agree(t, "all zero", dist.Categorical(vector(d, 0, 0)).Sample(random.Key(d, 1), axle.Float64), floats{nan}, 0)
}

func TestDirichlet(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	of := dist.Dirichlet(vector(d, 1, 2, 3)) // 60 y z²
	x := vector(d, 0.2, 0.3, 0.5, 0, 0.5, 0.5, 0.5, 0, 0.5, 0.2, 0.3, 0.6, -0.1, 0.6, 0.5, nan, 0.5, 0.5).Reshape(-1, 3)
	agree(t, "values", of.LogProb(x), floats{math.Log(4.5), math.Log(7.5), -inf, -inf, -inf, nan}, 1e-14)
	total := func(q *axle.Tensor) *axle.Tensor {
		return dist.Dirichlet(q.Slice(0, 0, 3)).LogProb(q.Slice(0, 3, 6).Softmax(0))
	}
	q := vector(d, 0.5, 1, 4, -1, 0.3, 0.2)
	agree(t, "gradient", gradient(total, q), differences(t, total, q), 1e-7)

	// The first element is Beta(1, 5).
	draws := of.Sample(random.Key(d, 1), axle.Float64, 20_000)
	fits(t, "first", devicetest.Floats(t, draws.Slice(1, 0, 1)), floats{0.1, 0.5}, floats{1 - math.Pow(0.9, 5), 1 - math.Pow(0.5, 5)})
	agree(t, "means", draws.Mean(0), floats{1.0 / 6, 2.0 / 6, 3.0 / 6}, 0.006)
	sparse := dist.Dirichlet(vector(d, 1e-4, 1e-4).Cast(axle.Float32)).Sample(random.Key(d, 1), axle.Float32, 1000)
	agree(t, "sums where every Gamma draw would underflow", sparse.Sum(1).Sub(1).Abs().Max(), floats{0}, 1e-6)
}

func TestMultivariateNormal(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	mean, x := vector(d, 1, -1), vector(d, 1, -1, 3, 3, 0, 2).Reshape(3, 2)
	var want floats
	for _, v := range []floats{{0, 0}, {2, 4}, {-1, 3}} { // the covariance has determinant 36 and inverse [10 -2; -2 4] / 36
		want = append(want, -(10*v[0]*v[0]-4*v[0]*v[1]+4*v[1]*v[1])/72-math.Log(2*math.Pi*6))
	}
	covariance, factor := vector(d, 4, 2, 2, 10).Reshape(2, 2), vector(d, 2, nan, 1, 3).Reshape(2, 2)
	for name, of := range map[string]dist.Distribution{
		"covariance": dist.MultivariateNormal(mean, covariance),
		"factor":     dist.MultivariateNormalCholesky(mean, factor),
		"batch":      dist.MultivariateNormal(mean.Reshape(1, 2), covariance.Reshape(1, 2, 2)),
	} {
		agree(t, name, of.LogProb(x), want, 1e-14)
		agree(t, name, of.LogProb(x.Slice(0, 0, 0)), nil, 0)
		const n = 100_000
		centred := of.Sample(random.Key(d, 1), axle.Float64, n).Sub(mean)
		agree(t, name, centred.Mean(0), floats{0, 0}, 0.045)
		agree(t, name, centred.Transpose(1, 0).MatMul(centred).Div(n), floats{4, 2, 2, 10}, 0.045)
	}
	agree(t, "a number for the mean", dist.MultivariateNormal(0, covariance).LogProb(vector(d, 2, 4)), want[1:2], 1e-14)
	for _, bad := range []dist.Distribution{
		dist.MultivariateNormal(0, vector(d, 1, 2, 2, 1).Reshape(2, 2)),
		dist.MultivariateNormalCholesky(0, vector(d, 1, 0, 2, -1).Reshape(2, 2)),
	} {
		agree(t, "not positive definite", axle.Stack(0, bad.LogProb(mean), bad.Sample(random.Key(d, 1), axle.Float64).Sum()), floats{nan, nan}, 0)
	}

	total := func(q *axle.Tensor) *axle.Tensor {
		return dist.MultivariateNormal(q.Slice(0, 0, 2), q.Slice(0, 2, 6).Reshape(2, 2)).LogProb(q.Slice(0, 6, 10).Reshape(2, 2)).Sum()
	}
	q := vector(d, 1, -1, 4, 2, 2, 10, 3, 3, 0, 2)
	agree(t, "gradient", gradient(total, q), differences(t, total, q), 1e-7)
}

func TestAsymmetricCovariance(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		// Each has a lower half that is a sound covariance, and a first variance that dwarfs the rest.
		covariances := axle.FromSlice(d, []float32{
			1e12, 0, 0, 0, 4, 2, 0, 2, 10,
			1e12, 0, 0, 0, 4, 0, 0, 2, 10, // the lower half alone
			1e12, 0, 0, 0, 4, -2, 0, 2, 10,
			1e12, 0, 0, 0, 4, 2.02, 0, 2, 10,
			1e12, 0, 0, 0, 4, float32(nan), 0, 2, 10,
			1e12, 0, 0, 0, 4e-12, 0, 0, 2e-12, 10e-12,
		}, 6, 3, 3)
		x := axle.Full(d, axle.Float32, 0, 3)
		logProb := func(c *axle.Tensor) *axle.Tensor { return dist.MultivariateNormal(0, c).LogProb(x) }
		agree(t, "densities", logProb(covariances), floats{-1.5*math.Log(2*math.Pi) - math.Log(6e6), nan, nan, nan, nan, nan}, 1e-6)

		draws := dist.MultivariateNormal(0, covariances).Sample(random.Key(d, 1), axle.Float32)
		agree(t, "NaNs in each draw", draws.NotEqual(draws).Cast(axle.Int32).Sum(1), floats{0, 3, 3, 3, 3, 3}, 0)
		slope := gradient(func(c *axle.Tensor) *axle.Tensor { return logProb(c).Sum() }, covariances)
		agree(t, "NaNs in each gradient", slope.NotEqual(slope).Max(1, 2), floats{0, 1, 1, 1, 1, 1}, 0)
	})
}

func TestCovarianceThatRoundingMadeAsymmetric(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, c := range []struct {
		dtype                    axle.DType
		rounded, wrong, accuracy float64 // the element above the diagonal, whose mirror image is 2
	}{
		{axle.Float64, 2 + 0x1p-51, 2.0001, 1e-14},
		{axle.Float64, 2 + 0x1p-22, 2.0001, 1e-7}, // computed in float32
		{axle.Float32, 2 + 0x1p-20, 2.01, 1e-6},
		{axle.Float16, 2 + 0x1p-9, 2.1, 2e-3},
		{axle.BFloat16, 2 + 0x1p-6, 2.25, 2e-2},
	} {
		matrix := func(above float64) *axle.Tensor { return vector(d, 4, above, 2, 10).Reshape(2, 2).Cast(c.dtype) }
		logProb := func(m *axle.Tensor) *axle.Tensor {
			return dist.MultivariateNormal(0, m).LogProb(vector(d, 2, 4).Cast(c.dtype))
		}
		agree(t, c, logProb(matrix(c.rounded)), floats{-1 - math.Log(12*math.Pi)}, c.accuracy)
		agree(t, c, logProb(matrix(c.wrong)), floats{nan}, 0)
		// The gradient is (z zᵀ - C⁻¹) / 2, where z = C⁻¹x = [1/3 1/3] and C⁻¹ = [10 -2; -2 4] / 36.
		agree(t, c, gradient(logProb, matrix(c.rounded)), floats{-1.0 / 12, 1.0 / 12, 1.0 / 12, 0}, c.accuracy)
		draw := dist.MultivariateNormal(0, matrix(c.rounded)).Sample(random.Key(d, 1), axle.Float64)
		agree(t, c, draw.Equal(draw), floats{1, 1}, 0)
	}
	whole := axle.FromSlice(d, []int32{4, 2, 2, 10, 4, 3, 2, 10}, 2, 2, 2)
	agree(t, "integers", dist.MultivariateNormal(0, whole).LogProb(vector(d, 2, 4)), floats{-1 - math.Log(12*math.Pi), nan}, 1e-14)
}

func TestBadVectors(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	x, square := vector(d, 1, 2, 3), axle.Full(d, axle.Float64, 1, 2, 2)
	devicetest.Refused(t, dist.Dirichlet(x).LogProb(vector(d, 1)), axle.ErrShape, "[1]", "3 dimensions")
	devicetest.Refused(t, dist.Dirichlet(x).LogProb(x.Sum()), axle.ErrShape, "rank")
	devicetest.Refused(t, dist.Dirichlet(nil).LogProb(x), nil, "nil")
	devicetest.Refused(t, dist.Categorical(vector(d)).LogProb(x), axle.ErrShape, "empty")
	devicetest.Refused(t, dist.Categorical(square).LogProb(x), axle.ErrShape, "broadcast")
	devicetest.Refused(t, dist.MultivariateNormal(x, square).LogProb(x), axle.ErrShape, "covariance", "[2 2]")
	devicetest.Refused(t, dist.MultivariateNormal(0, x).LogProb(x), axle.ErrShape, "rank")
	devicetest.Refused(t, dist.MultivariateNormalCholesky(0, x.Reshape(1, 3)).Sample(random.Key(d, 1), axle.Float64), axle.ErrShape, "factor")
}
