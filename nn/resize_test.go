package nn_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

func TestResize(t *testing.T) {
	const height, breadth = 5, 7
	filters := map[nn.Interpolation]func(d float64) float64{
		nn.ResizeNearest: func(d float64) float64 { return map[bool]float64{true: 1}[d > -0.5 && d <= 0.5] },
		nn.ResizeLinear:  func(d float64) float64 { return max(0, 1-math.Abs(d)) },
		nn.ResizeCubic: func(d float64) float64 {
			if d = math.Abs(d); d > 1 {
				return -0.75 * (d - 1) * math.Pow(min(d, 2)-2, 2)
			}
			return 1.25*d*d*d - 2.25*d*d + 1
		},
	}
	trials := make(map[string]trial)
	for how, filter := range filters {
		trials[fmt.Sprint(how)] = trial{
			[][]int{{2, height, breadth}},
			func(v ...*axle.Tensor) *axle.Tensor { return nn.Resize(v[0], how, 11, 3) },
			func(v [][]float64) []float64 {
				y := make([]float64, 2*11*3)
				for i, at := range places(2, 11, 3) {
					row, column := (float64(at[1])+0.5)*height/11-0.5, (float64(at[2])+0.5)*breadth/3-0.5
					for _, from := range places(height+4, breadth+4) {
						r, c := from[0]-2, from[1]-2
						y[i] += filter(float64(r)-row) * filter(float64(c)-column) * v[0][(at[0]*height+min(max(r, 0), height-1))*breadth+min(max(c, 0), breadth-1)]
					}
				}
				return y
			},
		}
	}
	checkAll(t, trials, "1")
}
