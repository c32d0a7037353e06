package mcmcplot

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/axle/axle/mcmc"
)

// Trace plots an element's draws in order. Chains that have mixed look like one band of noise.
func Trace(r *mcmc.Result, name string) (*plot.Plot, error) {
	s, err := seriesOf(r, name)
	if err != nil {
		return nil, err
	}
	p, shown := newPlot(name, "draw"), min(len(s.chains), len(colours))
	if shown < len(s.chains) {
		p.X.Label.Text = fmt.Sprintf("draw, in %d of %d chains", shown, len(s.chains))
	}
	var divergent rug
	for chain, points := range s.chains[:shown] {
		faint := colours[chain]
		faint.A = 170
		p.Add(line(envelope(points), faint, 0.5))
		for _, at := range s.divergent[chain] {
			divergent = append(divergent, at.X)
		}
	}
	p.Add(divergent)
	widen(&p.Y)
	return p, nil
}

// buckets is about the number of pixels across a plot.
const buckets = 1000

// envelope is min-max decimation: it keeps the lowest and highest point of each bucket of a long chain. Unlike
// thinning, it hides no excursion.
func envelope(points plotter.XYs) plotter.XYs {
	if len(points) <= 2*buckets {
		return points
	}
	byValue := func(a, b plotter.XY) int { return cmp.Compare(a.Y, b.Y) }
	var kept plotter.XYs
	for bucket := range slices.Chunk(points, (len(points)+buckets-1)/buckets) {
		first, second := slices.MinFunc(bucket, byValue), slices.MaxFunc(bucket, byValue)
		if second.X < first.X {
			first, second = second, first
		}
		kept = append(kept, first, second)
	}
	return kept
}
