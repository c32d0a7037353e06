package subset

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCoordinatesAreThoseOfAPlainLoop(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][]int{{}, {0, 3}, {7}, {41, 1}, {3, 5, 9}, {3, flagsOfJob - 5}, {flagsOfJob + 1, 2}} {
		for _, share := range []float64{0, 0.001, 0.5, 1} {
			size := 1
			for _, n := range shape {
				size *= n
			}
			flags, rows := make([]byte, size), make([][]int, len(shape))
			var places []int
			for place := range flags {
				if r.Float64() >= share {
					continue
				}
				flags[place], places = byte(1+r.IntN(255)), append(places, place)
				for axis, n := range slices.Backward(shape) {
					rows[axis], place = append(rows[axis], place%n), place/n
				}
			}
			got := make([]int, len(shape)*Count(flags))
			Coordinates(got, flags, shape)
			if !slices.Equal(got, slices.Concat(rows...)) || !slices.Equal(NonZero(flags), places) {
				t.Errorf("shape %v with a share of %v: the places differ", shape, share)
			}
		}
	}
}
