package mcmcplot

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/axle/axle/mcmc"
)

// colours stay distinct for most colour-blind readers. The first seven are Okabe and Ito's.
var colours = []color.NRGBA{
	{0, 114, 178, 255}, {230, 159, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{86, 180, 233, 255}, {213, 94, 0, 255}, {240, 228, 66, 255}, {120, 120, 120, 255},
}

var errNilResult = errors.New("mcmcplot: the result is nil")

// series is the draws of one element that can be plotted, as points of draw number and value.
type series struct {
	chains    []plotter.XYs
	divergent []plotter.XYs // by chain
}

func seriesOf(r *mcmc.Result, name string) (s series, err error) {
	if r == nil {
		return s, errNilResult
	}
	all := r.Series(name)
	if all == nil {
		return s, fmt.Errorf("mcmcplot: there is no element %q; the variables are %q, and indices count from 1, as in z[1]", name, r.Names())
	}
	for chain, draws := range all {
		points, divergent := make(plotter.XYs, 0, len(draws)), plotter.XYs{}
		for i, t := range r.Transitions(chain) {
			// The bound leaves out NaN and Inf, and what would overflow the length of an axis.
			if p := (plotter.XY{X: float64(i + 1), Y: draws[i]}); math.Abs(p.Y) < 1e300 {
				points = append(points, p)
				if t.Divergent {
					divergent = append(divergent, p)
				}
			}
		}
		s.chains, s.divergent = append(s.chains, points), append(s.divergent, divergent)
	}
	if !slices.ContainsFunc(s.chains, func(c plotter.XYs) bool { return len(c) > 0 }) {
		return s, fmt.Errorf("mcmcplot: %s has no finite draws", name)
	}
	return s, nil
}

func newPlot(title, x string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text = title, x
	p.Title.Padding = vg.Points(4)
	p.X.Tick.Marker, p.Y.Tick.Marker = plot.TickerFunc(roundTicks), plot.TickerFunc(roundTicks)
	for _, style := range []*draw.TextStyle{&p.Title.TextStyle, &p.X.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		style.Font.Variant = "Sans"
	}
	return p
}

func line(points plotter.XYs, c color.Color, width float64) *plotter.Line {
	return &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: c, Width: vg.Points(width)}}
}

// rug is ticks along the bottom of a plot.
type rug []float64

func (r rug) Plot(c draw.Canvas, p *plot.Plot) {
	toX, _ := p.Transforms(&c)
	drawn := make(map[int]bool) // thousands of ticks in one place would only swell the file
	for _, v := range r {
		if x := toX(v); c.ContainsX(x) && !drawn[int(2*x)] {
			drawn[int(2*x)] = true
			c.StrokeLine2(draw.LineStyle{Color: color.Black, Width: vg.Points(0.7)}, x, c.Min.Y, x, c.Min.Y+vg.Points(6))
		}
	}
}
