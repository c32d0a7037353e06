package mcmcplot

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/axle/axle/mcmc"
)

// Density plots kernel estimates of an element's density, over all but the outer thousandth of the draws on each side.
func Density(r *mcmc.Result, name string) (*plot.Plot, error) {
	s, err := seriesOf(r, name)
	if err != nil {
		return nil, err
	}
	if len(s.chains) > len(colours) {
		s.chains = []plotter.XYs{slices.Concat(s.chains...)}
	}
	p := newPlot(name, "value")
	for chain, points := range s.chains {
		if len(points) > 0 {
			p.Add(line(estimate(values(points)), colours[chain], 1.2))
		}
	}
	p.Add(rug(values(slices.Concat(s.divergent...))))
	p.Y.Min = 0
	widen(&p.X)
	return p, nil
}

func values(points plotter.XYs) []float64 {
	ys := make([]float64, len(points))
	for i, p := range points {
		ys[i] = p.Y
	}
	return ys
}

const bins = 512

// estimate sorts the draws, and smooths their histogram with a normal kernel of Silverman's width. It reflects
// the kernel at both ends, since otherwise a density would seem to fall toward a bound that it rises to.
func estimate(draws []float64) plotter.XYs {
	slices.Sort(draws)
	n := float64(len(draws))
	quantile := func(p float64) float64 { return draws[int(math.Round(p*(n-1)))] }
	lo, hi := quantile(0.001), quantile(0.999)
	step := (hi - lo) / bins
	if step < 1e-300 {
		return plotter.XYs{{X: lo, Y: 0}, {X: lo, Y: 1}} // a constant is a spike
	}
	var histogram [bins]float64
	for _, v := range draws {
		if v >= lo && v <= hi {
			histogram[min(int((v-lo)/step), bins-1)] += 1 / n
		}
	}
	// For two separate modes, the range gives a narrower kernel than the quartiles do.
	spread := min(cmp.Or((quantile(0.75)-quantile(0.25))/1.34, hi-lo), (hi-lo)/4)
	width := max(0.9*spread*math.Pow(n, -0.2)/step, 1)
	var kernel [2 * bins]float64
	for i := range kernel {
		z := float64(i) / width
		kernel[i] = math.Exp(-z*z/2) / (math.Sqrt(2*math.Pi) * width * step)
	}
	curve := make(plotter.XYs, bins)
	for i := range curve {
		curve[i].X = lo + (float64(i)+0.5)*step
		for j, share := range histogram {
			curve[i].Y += share * (kernel[max(i-j, j-i)] + kernel[i+j+1] + kernel[2*bins-1-i-j])
		}
	}
	return curve
}
