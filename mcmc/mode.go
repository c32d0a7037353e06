package mcmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/mcmc/internal/lbfgs"
)

// MAP returns the parameters at which the model's log density is highest, and that log density. No Jacobian is added,
// so with flat priors they are the maximum likelihood estimate. It climbs by L-BFGS from several starts.
// It is an error if the density stays level, or rises, as a parameter moves far away.
// Of the options it uses Chains, Seed, DType, Init and PriorOnly. The caller closes the values.
func MAP(ctx context.Context, d *axle.Device, m Model, o Options) (values Values, logDensity float64, err error) {
	m.noJacobian, m.Derived, m.Generate, o.Warmup = true, nil, nil, -1
	err = withSampler(ctx, d, m, o, func(s *sampler) error {
		mode, err := s.findMode(ctx)
		if err == nil {
			err = s.checkPeak(ctx, mode.at)
		}
		if err != nil {
			return err
		}
		values, logDensity = s.Constrain(s.scope.Track(fromFloats(d, s.DType, mode.at.Q, s.Dim()))), mode.at.LogP
		for _, x := range values {
			s.scope.Keep(x)
		}
		return nil
	})
	return values, logDensity, bridge.Describe("mcmc.MAP", err)
}

// largestLaplace bounds the Hessian, whose factor takes time in the cube of its size.
const largestLaplace = 4096

// Laplace draws from the normal approximation at the posterior's mode. Both are on the unconstrained scale,
// Jacobian included, so the draws meet their constraints. Check the result's ParetoK.
// The options are as for Pathfinder. The model may have up to 4,096 unconstrained elements.
func Laplace(ctx context.Context, d *axle.Device, m Model, o Options) (*Result, error) {
	return approximate(ctx, "Laplace", d, m, o, func(s *sampler) (draws []lbfgs.Point, ratios []float64, err error) {
		if s.Dim() > largestLaplace {
			return nil, nil, shapeError("the model has %d unconstrained elements, and the limit is %d; use Pathfinder", s.Dim(), largestLaplace)
		}
		mode, err := s.findMode(ctx)
		if err != nil {
			return nil, nil, err
		}
		factor, err := s.factorPrecision(ctx, mode)
		if err != nil {
			return nil, nil, err
		}
		draws, err = s.draw(ctx, s.Chains*s.Draws, func(_ int, z []float64) []float64 {
			ratios = append(ratios, floats.Dot(z, z)/2)
			blas64.Trsv(blas.NoTrans, factor, blas64.Vector{N: len(z), Inc: 1, Data: z})
			return floats.AddTo(z, z, mode.at.Q)
		})
		for i, at := range draws {
			ratios[i] += at.LogP
		}
		return draws, ratios, err
	}, nil)
}

// climb returns the end of a search for a mode. Its Gain is infinite if it ran out of iterations.
func climb(f lbfgs.Density, from lbfgs.Point) (end path) {
	const history, mostIterations, arrived = 10, 5000, 1e-12
	iteration := 0
	for end.at, end.Normal = range lbfgs.Ascend(f, from, history, arrived) {
		if iteration++; iteration > mostIterations {
			end.Gain = math.Inf(1)
			break
		}
	}
	return end
}

// slack is how far below a mode a search may end. Rounding, or a solver's tolerance, ends most a little early.
func (s *sampler) slack(at lbfgs.Point) float64 {
	return 1e-3 + min(roundoff(s.at.q)*math.Abs(at.LogP), 0.1)
}

// findMode returns the end of the search that got highest.
func (s *sampler) findMode(ctx context.Context) (path, error) {
	ends := make([]path, searches)
	err := s.search(ctx, func(i int, f lbfgs.Density, from lbfgs.Point) { ends[i] = climb(f, from) })
	if err != nil {
		return path{}, err
	}
	ends = slices.DeleteFunc(ends, func(p path) bool { return p.Normal == nil })
	slices.SortStableFunc(ends, func(p, q path) int { return cmp.Compare(q.at.LogP, p.at.LogP) })
	near := s.slack(ends[0].at)
	for _, end := range ends {
		if end.Gain < near && end.at.LogP >= ends[0].at.LogP-near {
			return end, nil
		}
	}
	return path{}, fmt.Errorf("found no mode: the log density was still rising at %.6g. It may have no maximum, "+
		"as when a prior is improper or a hierarchical scale can shrink to 0", ends[0].at.LogP)
}

// factorPrecision returns the upper Cholesky factor of minus the Hessian. That comes from central differences
// of the gradient, since solvers and some distributions have no second derivative.
func (s *sampler) factorPrecision(ctx context.Context, mode path) (blas64.Triangular, error) {
	const group = 32
	dim, scale, share := s.Dim(), slices.Clone(mode.Scale), 1e-3
	if s.DType == axle.Float32 {
		share = 0.1
	}
	h := blas64.Symmetric{Uplo: blas.Upper, N: dim, Stride: dim, Data: make([]float64, dim*dim)}
	for range 2 { // the first pass finds the scale of each step
		for first := 0; first < dim; first += group {
			var positions [][]float64
			for i := first; i < min(first+group, dim); i++ {
				up, down := slices.Clone(mode.at.Q), slices.Clone(mode.at.Q)
				up[i], down[i] = up[i]+share*scale[i], down[i]-share*scale[i]
				positions = append(positions, up, down)
			}
			points, err := s.points(ctx, positions, 2*group)
			if err != nil {
				return blas64.Triangular{}, err
			}
			for j := range len(points) / 2 {
				i, up, down := first+j, points[2*j], points[2*j+1]
				row := floats.SubTo(h.Data[i*dim:][:dim], down.Grad, up.Grad)
				if floats.Scale(1/(up.Q[i]-down.Q[i]), row); row[i] > 0 {
					scale[i] = 1 / math.Sqrt(row[i])
				}
			}
		}
	}
	// What is left of an element's curvature, once the earlier ones have had theirs, must be more than rounding.
	factor, ok := lapack64.Potrf(h)
	for i := 0; i < dim && ok; i++ {
		ok = factor.Data[i*dim+i]*scale[i] > math.Sqrt(roundoff(s.at.q)/share)
	}
	if !ok {
		return factor, errors.New("the log density does not curve down in every direction at its mode, so it has no normal approximation; " +
			"look for parameters that neither the data nor a prior pins down")
	}
	return factor, nil
}
