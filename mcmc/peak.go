package mcmc

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/file/plaintext"
	"github.com/axle/axle/mcmc/internal/lbfgs"
)

// checkPeak returns an error if a search ended only because the log density is level there, as it is for a parameter
// that nothing uses, along a ridge, or where separated data drive a coefficient to infinity.
func (s *sampler) checkPeak(ctx context.Context, mode lbfgs.Point) (err error) {
	far, level := s.levelPoint(mode, func(q []float64) lbfgs.Point {
		if err == nil {
			var points []lbfgs.Point
			if points, err = s.points(ctx, [][]float64{q}, s.lanes()); err == nil {
				return points[0]
			}
		}
		return lbfgs.Point{Q: q, LogP: math.Inf(-1)}
	})
	if err != nil || !level {
		return err
	}

	// A maximum on a constraint's bound is level only on the unconstrained scale: the parameter itself does not move.
	scope := axle.NewScope()
	defer func() { _ = scope.Close() }()
	here, there := s.Constrain(scope.Track(fromFloats(s.device, s.DType, mode.Q, s.Dim()))), s.Constrain(scope.Track(fromFloats(s.device, s.DType, far.Q, s.Dim())))
	var loose []string
	for _, p := range s.model.Params {
		x, err := fetchFloats(ctx, here[p.Name], there[p.Name])
		if err != nil {
			return err
		}
		if !slices.EqualFunc(x[0], x[1], func(a, b float64) bool { return math.Abs(a-b) < 0.02*(1+math.Abs(a)) }) {
			loose = append(loose, plaintext.Name(p.Name))
		}
	}
	if len(loose) == 0 {
		return nil
	}
	return fmt.Errorf("found no mode: the log density stays at %.6g however far %s may move. Add a prior, "+
		"or look for an unused or redundant parameter, or a predictor that separates the outcomes", mode.LogP, listSome(loose))
}

// levelPoint looks for a distant point that is as high as the mode, and not in another mode. It pushes every element away
// from 0 and climbs again. If some do not come back, it goes on the way that they went, far enough that even a very wide peak falls.
func (s *sampler) levelPoint(mode lbfgs.Point, f lbfgs.Density) (far lbfgs.Point, found bool) {
	const returned = 1e-3
	lowest := mode.LogP - s.slack(mode)
	along := func(direction []float64, length float64) lbfgs.Point {
		return f(floats.AddScaledTo(make([]float64, s.Dim()), mode.Q, length, direction))
	}
	push, r := make([]float64, s.Dim()), s.generator(searches)
	for i, q := range mode.Q {
		push[i] = (0.4 + 0.1*r.Float64()) * (q + math.Copysign(0.1, q))
	}
	from := along(push, 1)
	if !isFinite(from.LogP) {
		return far, false
	}
	end := climb(f, from).at
	way := floats.SubTo(make([]float64, s.Dim()), end.Q, mode.Q)
	for i := range way {
		if math.Abs(way[i]) < returned*math.Abs(push[i]) {
			way[i] = 0
		}
	}
	if end.LogP < lowest || floats.Norm(way, 1) == 0 || along(way, 0.382).LogP < lowest {
		return far, false
	}
	for _, length := range []float64{1e7, 10} { // the first overflows a positive parameter
		if from = along(way, length); isFinite(from.LogP) {
			far = climb(f, from).at
			return far, far.LogP >= lowest && floats.Distance(far.Q, mode.Q, 2) > length/2*floats.Norm(way, 2)
		}
	}
	return far, false
}
