package speed

import (
	"cmp"
	"fmt"
	"math"

	"github.com/axle/axle"
)

// sample is the parts of the inputs that element [i j] of a result may depend on.
type sample struct {
	xRow, xColumn, yRow []float32 // number i
	yColumn             []float32 // number j
	j                   int
}

func (s sample) x() float64 { return float64(s.xRow[s.j]) }
func (s sample) y() float64 { return float64(s.yRow[s.j]) }

// sum adds up a term for each place of a row.
func (s sample) sum(term func(k int) float64) (total float64) {
	for k := range s.xRow {
		total += term(k)
	}
	return total
}

func added(s sample) float64 { return s.x() + s.y() }

func chained(s sample) float64 {
	return math.Tanh(math.Sqrt(math.Abs(s.x()*s.y()+s.x()-0.5))*3 + s.y())
}

func transposed(s sample) float64 { return float64(s.xColumn[s.j]) }

func rowSum(s sample) float64 { return s.sum(func(k int) float64 { return float64(s.xRow[k]) }) }

func softmax(s sample) float64 {
	return math.Exp(s.x()) / s.sum(func(k int) float64 { return math.Exp(float64(s.xRow[k])) })
}

func dot(s sample) float64 {
	return s.sum(func(k int) float64 { return float64(s.xRow[k]) * float64(s.yColumn[k]) })
}

// check compares some elements of a result, far apart, with plain Go's. A figure for wrong answers would mean nothing.
func (w workload) check(x, y, result *axle.Tensor) (err error) {
	line := func(t *axle.Tensor, axis, at int) []float32 {
		values, failure := axle.Read[float32](t.Slice(axis, at, at+1).Cast(axle.Float32))
		err = cmp.Or(err, failure)
		return values
	}
	tolerance := 1e-4
	if w.dtype == axle.Float16 {
		tolerance = 1e-3
	}
	n := x.Dim(0)
	for _, at := range [][2]int{{0, 1}, {n / 2, n / 3}, {n - 1, n - 1}} {
		i, j := at[0], at[1]
		s, row := sample{line(x, 0, i), line(x, 1, i), line(y, 0, i), line(y, 1, j), j}, line(result, 0, i)
		if err != nil {
			return err
		}
		got, want := float64(row[min(j, len(row)-1)]), w.want(s) // a reduced row has one element
		if near := math.Abs(got-want) <= tolerance*math.Abs(want); !near {
			return fmt.Errorf("the device's result is wrong: element [%d %d] is %v, not %v", i, j, got, want)
		}
	}
	return nil
}
