package mcmc

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"

	"github.com/axle/axle"
	"github.com/axle/axle/mcmc/internal/lbfgs"
)

// Pathfinder approximates the posterior (Zhang, Carpenter, Gelman and Vehtari 2022). It follows L-BFGS from several
// starts, keeps the best normal approximation along each path, draws from those, and resamples by importance.
// Check the result's ParetoK. Of the options it uses Chains, Draws, Seed, DType, Init and PriorOnly.
func Pathfinder(ctx context.Context, d *axle.Device, m Model, o Options) (*Result, error) {
	return approximate(ctx, "Pathfinder", d, m, o, func(s *sampler) ([]lbfgs.Point, []float64, error) {
		paths, err := s.findPaths(ctx, thorough, nil)
		if err == nil && len(paths) == 0 {
			err = errors.New("every normal approximation reaches where the log density is not finite; declare such limits as constraints")
		}
		if err != nil {
			return nil, nil, err
		}
		draws, err := s.drawFrom(ctx, paths, s.Chains*s.Draws)
		ratios, each := make([]float64, len(draws)), make([]float64, len(paths))
		for i, at := range draws {
			for j, p := range paths {
				each[j] = p.LogDensity(at.Q)
			}
			ratios[i] = at.LogP - floats.LogSumExp(each)
		}
		return draws, ratios, err
	}, (*sampler).resample)
}

// effort is how hard a path is searched.
type effort struct {
	iterations, draws int     // the draws are for each estimate of the ELBO
	spacing           float64 // the ratio between the iterations at which that is estimated
}

var (
	thorough = effort{iterations: 1000, draws: 25, spacing: 1.1}
	quick    = effort{iterations: 200, draws: 4, spacing: 1.5} // enough for a start
)

// path is the best approximation that one search found, and the point at which it did.
type path struct {
	*lbfgs.Normal
	at   lbfgs.Point
	elbo float64 // up to a constant that all paths share

	starts [][]float64 // draws that stand in for Normal, where they take less room
}

// findPaths returns the paths, best first, but for those that ended in a mode of negligible mass.
// finish, if not nil, is given each as soon as its search ends.
func (s *sampler) findPaths(ctx context.Context, e effort, finish func(i int, p *path)) ([]path, error) {
	const history, arrived = 6, 1e-3
	// With the same draws for every estimate, their differences are less noisy.
	noise, r := make([][]float64, e.draws), s.generator(searches)
	for i := range noise {
		noise[i] = s.standardNormal(r)
	}
	paths := make([]path, searches)
	err := s.search(ctx, func(i int, f lbfgs.Density, from lbfgs.Point) {
		best, now, iteration, due := &paths[i], path{}, 0, 1.0
		judge := func() {
			now.elbo = now.LogDet
			for j := 0; j < e.draws && isFinite(now.elbo); j++ {
				now.elbo += f(now.Draw(noise[j])).LogP / float64(e.draws)
			}
			if isFinite(now.elbo) && (best.Normal == nil || now.elbo > best.elbo) {
				*best = now
			}
		}
		for now.at, now.Normal = range lbfgs.Ascend(f, from, history, arrived) {
			if iteration == e.iterations {
				break
			}
			if float64(iteration) >= due {
				judge()
				due = float64(iteration) * e.spacing
			}
			iteration++
		}
		if judge(); best.Normal != nil && finish != nil {
			finish(i, best)
		}
	})
	paths = slices.DeleteFunc(paths, func(p path) bool { return p.Normal == nil })
	slices.SortStableFunc(paths, func(p, q path) int { return cmp.Compare(q.elbo, p.elbo) })
	// The ELBO is a bound on a mode's log mass, which loosens with the dimension.
	negligible := 10 + float64(s.Dim())/4
	return paths[:sort.Search(len(paths), func(i int) bool { return paths[i].elbo < paths[0].elbo-negligible })], err
}

// drawFrom takes a draw from each path in turn.
func (s *sampler) drawFrom(ctx context.Context, paths []path, count int) ([]lbfgs.Point, error) {
	return s.draw(ctx, count, func(i int, z []float64) []float64 {
		p := paths[i%len(paths)]
		if p.starts != nil {
			return p.starts[i/len(paths)]
		}
		return p.Draw(z)
	})
}

// resample draws with replacement, by smoothed log weights.
func (s *sampler) resample(draws []lbfgs.Point, weights []float64) []lbfgs.Point {
	top := slices.Max(weights)
	for i, w := range weights {
		weights[i] = math.Exp(w - top)
	}
	floats.CumSum(weights, weights)
	chosen, r := make([]lbfgs.Point, len(draws)), s.generator(searches+2)
	for i := range chosen {
		chosen[i] = draws[sort.SearchFloat64s(weights, (1-r.Float64())*weights[len(weights)-1])]
	}
	return chosen
}

// modesFirst moves the best path of each mode to the front, until every chain has one. Many paths end in the same mode,
// so the best few could hide all others. Two are in different modes if the density dips between them.
func (s *sampler) modesFirst(ctx context.Context, paths []path) ([]path, error) {
	const share, dip = 0.382, 1 // not halfway, where a symmetric posterior may have a third mode
	var firsts, others []path
	for len(paths) > 0 && len(firsts) < s.Chains-1 {
		first, rest := paths[0], paths[1:]
		between := make([][]float64, len(rest))
		for i, p := range rest {
			between[i] = floats.ScaleTo(make([]float64, s.Dim()), share, p.at.Q)
			floats.AddScaled(between[i], 1-share, first.at.Q)
		}
		points, err := s.points(ctx, between, s.lanes())
		if err != nil {
			return nil, err
		}
		firsts, paths = append(firsts, first), nil
		for i, p := range rest {
			if points[i].LogP < min(first.at.LogP, p.at.LogP)-dip {
				paths = append(paths, p)
			} else {
				others = append(others, p)
			}
		}
	}
	return slices.Concat(firsts, paths, others), nil
}

const fewChains = 8

// drawEarly replaces a path's approximation, which is fifteen vectors, by all the starts that it may be asked for.
func (s *sampler) drawEarly(i int, p *path) {
	r := s.generator(searches + 3 + i)
	for range s.Chains {
		p.starts = append(p.starts, p.Draw(s.standardNormal(r)))
	}
	p.Normal = &lbfgs.Normal{LogDet: p.LogDet}
}

// startOnPaths moves the chains to draws from Pathfinder's approximations, if there are any. They take the paths
// in turn, so that R-hat can still tell of several modes.
func (s *sampler) startOnPaths(ctx context.Context) error {
	var finish func(int, *path)
	if s.Chains <= fewChains {
		finish = s.drawEarly
	}
	paths, err := s.findPaths(ctx, quick, finish)
	if err != nil || len(paths) == 0 {
		return err
	}
	if paths, err = s.modesFirst(ctx, paths); err != nil {
		return err
	}
	starts, err := s.drawFrom(ctx, paths, s.Chains)
	if err != nil {
		return err
	}
	var q, grad, logp []float64
	for i, at := range starts {
		if p := paths[i%len(paths)]; at.LogP < p.elbo-p.LogDet-10-float64(s.Dim()) { // far below the typical draw
			at = p.at
		}
		q, grad, logp = append(q, at.Q...), append(grad, at.Grad...), append(logp, at.LogP)
	}
	s.replace(fields{&s.at.q, &s.at.grad, &s.at.logp}, tensors{
		fromFloats(s.device, s.DType, q, s.Chains, s.Dim()), fromFloats(s.device, s.DType, grad, s.Chains, s.Dim()), fromFloats(s.device, s.DType, logp, s.Chains),
	})
	return nil
}
