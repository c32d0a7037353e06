package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

func TestNormalisations(t *testing.T) {
	const batch, channels, pixels, epsilon = 2, 6, 5, 0.01
	shapes := [][]int{{batch, channels, pixels}, {channels}, {channels}}
	// among standardises each element among those with the same key.
	among := func(key func(n, c int) int) func(v [][]float64) []float64 {
		return func(v [][]float64) (y []float64) {
			sets, squares := make(map[int][]float64), make(map[int][]float64)
			for i, at := range places(shapes[0]...) {
				k := key(at[0], at[1])
				sets[k], squares[k] = append(sets[k], v[0][i]), append(squares[k], v[0][i]*v[0][i])
			}
			for i, at := range places(shapes[0]...) {
				k := key(at[0], at[1])
				m := mean(sets[k])
				y = append(y, (v[0][i]-m)/math.Sqrt(mean(squares[k])-m*m+epsilon)*v[1][at[1]]+v[2][at[1]])
			}
			return y
		}
	}
	checkAll(t, map[string]trial{
		"batch": {shapes, func(v ...*axle.Tensor) *axle.Tensor {
			m, variance := nn.Moments(v[0])
			return nn.BatchNorm(v[0], m, variance, v[1], v[2], epsilon)
		}, among(func(_, c int) int { return c })},
		"group": {shapes, func(v ...*axle.Tensor) *axle.Tensor { return nn.GroupNorm(v[0], 2, v[1], v[2], epsilon) },
			among(func(n, c int) int { return 2*n + c/3 })},
		"instance": {shapes, func(v ...*axle.Tensor) *axle.Tensor { return nn.InstanceNorm(v[0], v[1], v[2], epsilon) },
			among(func(n, c int) int { return n*channels + c })},
		"rms": {[][]int{{3, pixels}, {pixels}}, func(v ...*axle.Tensor) *axle.Tensor { return nn.RMSNorm(v[0], v[1], epsilon) },
			func(v [][]float64) (y []float64) {
				for row := range slices.Chunk(v[0], pixels) {
					for j, x := range row {
						y = append(y, x*v[1][j]/math.Sqrt(dot(row, row)/pixels+epsilon))
					}
				}
				return y
			}},
	}, "batch")
}
