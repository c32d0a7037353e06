package mcmcplot

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// roundTicks marks multiples of 1, 2 or 5 times a power of ten. The library's own ticks often
// pass over zero, and label 1.01 as 1.
func roundTicks(lo, hi float64) (ticks []plot.Tick) {
	least := (hi - lo) / 6
	unit := math.Pow(10, math.Floor(math.Log10(least)))
	step := 10 * unit
	for _, multiple := range []float64{5, 2, 1} {
		if multiple*unit >= least {
			step = multiple * unit
		}
	}
	for i := range 7 {
		if v := (math.Ceil(lo/step) + float64(i)) * step; v <= hi {
			rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 15, 64), 64)
			ticks = append(ticks, plot.Tick{Value: v, Label: strconv.FormatFloat(rounded, 'g', -1, 64)})
		}
	}
	return ticks
}

// widen gives room to an axis whose ends are too close for ticks to fit between them.
func widen(a *plot.Axis) {
	if size := max(-a.Min, a.Max); a.Max-a.Min <= max(1e-12*size, 1e-300) {
		room := max(size/100, 1e-3)
		a.Min, a.Max = a.Min-room, a.Max+room
	}
}
