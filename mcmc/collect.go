package mcmc

import (
	"context"
	"slices"

	"github.com/axle/axle"
)

// prepareResult traces the model's functions once, to learn their results and report their faults before any work.
func (s *sampler) prepareResult() error {
	s.result = &Result{Chains: s.Chains, Metric: Diagonal, options: s.Options, transitions: make([][]Transition, s.Chains)}
	s.result.options.Init, s.result.options.Progress = nil, nil
	s.report = axle.Jit(func(in ...tensor) tensors {
		return axle.Map(func(row ...tensor) tensors {
			names, values := s.variables(row[0])
			s.result.variables = nil
			for i, x := range values {
				s.result.variables = append(s.result.variables, variable{names[i], x.Shape(), make([][]float64, s.Chains)})
				values[i] = x.Cast(s.DType)
			}
			return values
		})(in[0].Reshape(-1, s.Dim()))
	})
	scope := axle.NewScope()
	defer func() { _ = scope.Close() }()
	for _, x := range s.report(scope.Track(axle.Full(s.device, s.DType, 0, s.Chains, s.rows, s.Dim()))) {
		if err := x.Err(); err != nil {
			return err
		}
	}
	return nil
}

// collect appends the last block's count draws to the result.
func (s *sampler) collect(ctx context.Context, scope *axle.Scope, count int) error {
	all := append(s.report(s.draws), s.records)
	for _, x := range all[:len(all)-1] {
		scope.Track(x)
	}
	if err := axle.Eval(ctx, all...); err != nil {
		return err
	}
	r := s.result
	if s.staged == nil {
		s.staged = make([][]float64, len(all))
	}
	for i, x := range all {
		var err error
		if s.staged[i], err = readFloats(s.staged[i], x); err != nil {
			return err
		}
	}

	room := min(s.Draws-r.Draws, mostReserved/s.Chains)
	for chain := range s.Chains {
		for i, v := range r.variables {
			size := len(s.staged[i]) / (s.Chains * s.rows)
			v.values[chain] = append(reserve(v.values[chain], count*size, room*size), s.staged[i][chain*s.rows*size:][:count*size]...)
		}
		r.transitions[chain] = reserve(r.transitions[chain], count, room)
		for row := range slices.Chunk(s.staged[len(all)-1][chain*s.rows*recordSize:][:count*recordSize], recordSize) {
			r.transitions[chain] = append(r.transitions[chain], Transition{
				LogDensity: row[atLogDensity], Acceptance: row[atAcceptance], StepSize: row[atStepSize], Energy: row[atEnergy],
				Depth: int(row[atDepth]), Steps: int(row[atSteps]), Divergent: row[atDivergent] != 0,
			})
		}
	}
	r.Draws += count
	return nil
}

// mostReserved bounds the draws that room is made for ahead, since a run may be meant to be cancelled.
const mostReserved = 1 << 22

// reserve makes room for more elements if there is none for the next few.
func reserve[T any](s []T, few, more int) []T {
	if cap(s)-len(s) < few {
		return slices.Grow(s, more)
	}
	return s
}

// readFloats reads x, reusing dst.
func readFloats(dst []float64, x tensor) ([]float64, error) {
	dst = slices.Grow(dst[:0], x.Size())[:x.Size()]
	if x.DType() == axle.Float64 {
		return dst, axle.ReadInto(dst, x)
	}
	narrow, err := axle.Read[float32](x)
	for i, v := range narrow {
		dst[i] = float64(v)
	}
	return dst, err
}
