package mcmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/support"
	"github.com/axle/axle/random"
)

const (
	mostStarts  = 100
	startRadius = 2
)

// start gives each chain its position and step size, and all the first metric.
func (s *sampler) start(ctx context.Context) error {
	place := s.startOnPaths
	if s.RandomInit || len(s.Init) > 0 || s.Warmup == 0 {
		place = s.findStarts
	}
	if err := place(ctx); err != nil {
		return err
	}

	// Before there are any draws, a steep gradient is the best sign of a narrow posterior.
	scale := s.scope.Track(axle.Full(s.device, s.DType, 1, s.Dim()))
	if s.Warmup > shortestWarmup {
		guess := scale.Mul(s.at.grad).Abs().Mean(0).Rsqrt()
		scale = axle.Where(usable(guess), guess.Minimum(10), scale)
	}
	s.metric.kind = Diagonal
	s.replace(fields{&s.metric.scale, &s.logStep}, tensors{scale, axle.Full(s.device, s.DType, math.Log(s.StepSize), s.Chains)})
	return nil
}

// findStarts finds each chain a position at which the log density and its gradient are finite.
func (s *sampler) findStarts(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(s.Init)) {
		if !slices.ContainsFunc(s.model.Params, func(p Param) bool { return p.Name == name }) {
			return fmt.Errorf("the initial values name an unknown parameter, %q", name)
		}
		if s.Init[name] == nil {
			return fmt.Errorf("the initial value of %q is nil", name)
		}
	}
	retry := axle.Jit(func(in ...tensor) tensors { return tensors{axle.Where(in[0].Unsqueeze(1), in[1], s.propose(in[2]))} })
	attempts := mostStarts
	if len(s.Init) == len(s.model.Params) {
		attempts = 1
	}

	scope := axle.NewScope()
	defer func() { _ = scope.Close() }()
	found, q := scope.Track(axle.Full(s.device, axle.Bool, false, s.Chains)), scope.Track(axle.Full(s.device, s.DType, 0, s.Chains, s.Dim()))
	for attempt := 0; ; attempt++ {
		q = retry(found, q, random.Fold(s.startKey, scope.Track(upload(s.device, uint32(attempt)))))[0]
		if err := axle.Eval(ctx, q); err != nil {
			return err
		}
		out := s.evaluate(q)
		found = out[0]
		valid, err := axle.Fetch(ctx, found)
		if err != nil {
			return err
		}
		if bad := slices.Index(valid[0], 0); bad < 0 {
			s.replace(fields{&s.at.q, &s.at.grad, &s.at.logp}, tensors{q, out[1], out[2]})
			return nil
		} else if attempt == attempts-1 {
			return s.noStart(bad+1, q.Index(0, bad))
		}
	}
}

// noStart says why a chain, counted from 1 as in the warnings, cannot start, given the last position that it tried.
func (s *sampler) noStart(chain int, q tensor) error {
	notFinite := func(x tensor) bool {
		ok, err := axle.Item[bool](finite(x))
		return err == nil && !ok
	}
	_, jacobians := s.constrain(q)
	for i, p := range s.model.Params {
		if notFinite(s.part(q, i)) {
			return fmt.Errorf("the initial value of %q for chain %d is not finite, or is outside its constraint or on its edge", p.Name, chain)
		}
		if jacobians[i] != nil && notFinite(jacobians[i]) {
			return fmt.Errorf("chain %d found no start: the bounds of %q leave it no room, or the Jacobian of its transform is not finite", chain, p.Name)
		}
	}
	tried, advice := fmt.Sprintf("%d random points. At the last", mostStarts), "check the model, its data and Options.Init"
	if len(s.Init) == len(s.model.Params) {
		tried, advice = "its initial values. There", "check them, the model and its data"
	}
	logp, grad := gradient(s.LogDensity, q)
	value, err := axle.Item[float64](logp.Cast(axle.Float64))
	if err != nil {
		return err
	}
	problem := fmt.Sprint("the log density is ", value)
	if isFinite(value) {
		var names []string
		for i, p := range s.model.Params {
			if notFinite(s.part(grad, i)) {
				names = append(names, strconv.Quote(p.Name))
			}
		}
		problem = "the log density is finite, but its gradient is not, in " + listSome(names)
		advice = "look for an infinite slope, as of Sqrt or Log at 0, also in a branch that Where discards"
	} else if math.IsNaN(value) {
		advice += ". A distribution gives NaN for an impossible parameter, such as a covariance that is not symmetric and positive definite"
	}
	cause := cmp.Or(support.Blame(func() tensor { return s.LogDensity(q) }), errors.New(advice))
	return fmt.Errorf("chain %d found no start, having tried %s, %s: %w", chain, tried, problem, cause)
}

// propose returns a position for each chain: random, but for the initial values that are given.
func (s *sampler) propose(key tensor) tensor {
	q := random.Uniform(key, s.DType, s.Chains, s.Dim()).Mul(2 * startRadius).Sub(startRadius)
	if len(s.Init) == 0 {
		return q
	}
	rows := tensors{q}
	for _, p := range s.model.Params {
		x, given := s.Init[p.Name]
		if !given {
			continue
		}
		each := append([]int{s.Chains}, p.Shape...)
		if composite.Unusable(x) == nil && !slices.Equal(x.Shape(), p.Shape) && !slices.Equal(x.Shape(), each) {
			x = failed("Sample", shapeError("the initial value of %q has shape %v, not %v or %v", p.Name, x.Shape(), p.Shape, each))
		}
		rows = append(rows, x.To(s.device).Cast(s.DType).BroadcastTo(each...))
	}
	return axle.Map(func(row ...tensor) tensors {
		parts, earlier, given := make(tensors, len(s.model.Params)), make(Values), row[1:]
		for i, p := range s.model.Params {
			z := s.part(row[0], i).Reshape(s.shapes[i]...)
			if s.Init[p.Name] != nil {
				z, given = p.free(given[0], earlier), given[1:]
			}
			parts[i] = z.Reshape(z.Size())
			earlier[p.Name], _ = p.constrain(z, earlier)
		}
		return tensors{axle.Concat(0, parts...)}
	})(rows...)[0]
}
