package mcmc

import (
	"context"
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

const (
	firstWindow    = 10
	firstDepth     = 6  // the most doublings in the first window
	shortestWarmup = 20 // with fewer iterations, only the step size is tuned
	largestDense   = 128
	largestRank    = 24
	mostPooled     = 1 << 24 // elements of a window; more chains would add nothing to a fit
)

// windows cuts the warm-up into blocks. They start short, to leave a bad start quickly, and the last
// one tunes the step size for the final metric.
func windows(warmup, longest int) (lengths []int) {
	last := min(longest, max(warmup/6, min(warmup, shortestWarmup)))
	for left, length := warmup-last, firstWindow; left > 0; length += length / 2 {
		n := min(length, longest)
		if left < 2*n {
			n = (left + 1) / 2
			if left <= longest {
				n = left
			}
		}
		lengths, left, length = append(lengths, n), left-n, min(length, longest)
	}
	if last > 0 {
		lengths = append(lengths, last)
	}
	return lengths
}

// warmUp tunes the step sizes in every block, and fits the metric after each but the last.
func (s *sampler) warmUp(ctx context.Context) error {
	lengths := windows(s.Warmup-2*s.trialLength(), s.rows)
	var late divergences
	for i, count := range lengths {
		err := s.runBlock(ctx, count, true, func(scope *axle.Scope) error {
			if s.trialLength() > 0 && s.done >= s.Warmup/4 {
				if err := s.countDivergences(ctx, count, &late); err != nil {
					return err
				}
			}
			if i == len(lengths)-1 {
				return s.poolStepSizes()
			} else if count < firstWindow/2 {
				return nil
			}
			m, err := s.refit(ctx, scope, count)
			if err == nil {
				s.replace(fields{&s.metric.scale, &s.metric.mixing, &s.metric.basis}[:m.kind], m.fields().get())
				s.metric.kind = m.kind
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if s.trialLength() == 0 {
		return nil
	}
	// A trial is too short to meet a narrow region that chains seldom visit, and then stick in or shun.
	if late.count*2000 > late.transitions {
		s.shortenSteps(0.6)
	}
	return s.runTrials(ctx, lengths[len(lengths)-1])
}

// fitter holds the compiled steps of fitting a metric.
type fitter struct {
	chains int // that are pooled
	window axle.Func
	fit    map[Metric]axle.Func
}

func (s *sampler) newFitter() fitter {
	f := fitter{chains: min(s.Chains, max(4, min(64, mostPooled/(s.rows*s.Dim())))), fit: make(map[Metric]axle.Func)}
	f.window = axle.Jit(func(in ...tensor) tensors {
		w := newWindow(in[0].Slice(0, 0, f.chains), in[1].Slice(0, 0, f.chains), in[2], in[3])
		if s.Metric != Auto {
			return tensors{w.scale, w.draws, w.grads, w.diagonal()}
		}
		early := axle.Arange(s.device, axle.Uint32, s.rows).Less(in[2].ShiftRight(1)).Cast(s.DType).BroadcastTo(f.chains, s.rows).Reshape(-1)
		return tensors{w.scale, w.draws, w.grads, w.diagonal(), w.condition(early).Cast(axle.Float32)}
	})
	for _, kind := range []Metric{Dense, LowRank} {
		f.fit[kind] = axle.Jit(func(in ...tensor) tensors {
			m := window{in[0], in[1], in[2]}.fit(kind, s.rank(), in[3])
			return m.fields().get()
		})
	}
	return f
}

func (s *sampler) rank() int { return min(largestRank, (s.Dim()+1)/2) }

// leastCondition is where the steps that a richer metric saves begin to pay for its products. With few parameters
// those cost next to nothing, but in XLA or a software driver, compiling one more kernel takes longer than the run.
func (s *sampler) leastCondition() float64 {
	const few, cached = 16, 600
	if target := composite.Target(s.device); s.Dim() <= few && target != nil && !target.Software {
		return 2
	}
	// Once the directions outgrow a core's cache, they can cost several times the rest of a step.
	return 6 * min(max(float64(s.Dim())/cached, 1), 6)
}

// refit fits the metric to the last block, of count iterations.
func (s *sampler) refit(ctx context.Context, scope *axle.Scope, count int) (metric, error) {
	w := s.fitter.window(s.draws, s.grads, scope.Track(upload(s.device, uint32(count))), s.metric.scale)
	pooled, dim := float64(s.fitter.chains*(count-1)), float64(s.Dim())
	m := metric{kind: s.Metric, scale: w[0]}
	if m.kind == Auto {
		if err := axle.Eval(ctx, w[4]); err != nil {
			return m, err
		}
		condition, err := axle.Item[float32](w[4])
		if err != nil {
			return m, err
		}
		// Three standard errors of that estimate, if every other draw is independent.
		chance := math.Exp(12 / math.Sqrt(pooled))
		least := s.leastCondition()
		if s.metric.kind == LowRank { // so that one window's noisy estimate does not undo the others'
			least /= 2
		}
		switch {
		case !(float64(condition) > max(chance, least)) || count < 2*firstWindow && pooled < dim:
			m.kind = Diagonal
		case dim <= largestDense && 2*dim <= float64(s.fitter.chains*s.rows):
			m.kind = Dense
		default:
			m.kind = LowRank
		}
	}
	if m.kind == Diagonal && count >= 2*firstWindow { // the first blocks want cheap steps more than even mixing
		m.scale = w[3]
	}
	if m.kind == LowRank {
		dim = float64(s.rank())
	}
	if m.kind != Diagonal {
		ridge := upload(s.device, float32(min(1, 0.1*math.Pow(dim/pooled, 4))))
		m.fields().set(s.fitter.fit[m.kind](w[0], w[1], w[2], scope.Track(ridge).Cast(s.DType)))
	}
	return m, nil
}

// upload makes a scalar that is data, so that another value is not another program.
func upload[T axle.Element](d *axle.Device, v T) tensor {
	vector := axle.FromSlice(d, []T{v})
	defer func() { _ = vector.Close() }()
	return vector.Reshape()
}
