package mcmc

import (
	"context"
	"encoding/binary"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/mcmc/internal/lbfgs"
)

// Optimisers are plain Go on the host. The device evaluates the density for several of them at once.

// searches is the number of starts from which a mode is sought. From most, a model such as Lotka-Volterra
// leads to a poor one.
const searches = 16

// lanes is how many positions are evaluated at once. With few chains, the program that checks their starts serves again.
// But on a GPU an evaluation costs its wait, however many positions it has, so all searches share one.
// A search holds some forty vectors, so large ones take turns.
func (s *sampler) lanes() int {
	const elements = 1 << 17
	most := min(max(elements/s.Dim(), 1), searches)
	if s.onGPU() {
		return most
	}
	return min(s.Chains, most)
}

func (s *sampler) onGPU() bool {
	target := composite.Target(s.device)
	return target != nil && target.GPU
}

// points evaluates positions, in batches of the given size.
func (s *sampler) points(ctx context.Context, positions [][]float64, batch int) (all []lbfgs.Point, err error) {
	for some := range slices.Chunk(positions, batch) {
		q := fromFloats(s.device, s.DType, slices.Concat(padded(some, batch)...), batch, s.Dim())
		out := append(s.evaluate(q), q)
		found, err := readPoints(ctx, point{q, out[1], out[2]})
		axle.Close(out...)
		if err != nil {
			return nil, err
		}
		all = append(all, found[:len(some)]...)
	}
	return all, nil
}

// padded repeats the first of some rows until there are count.
func padded[T any](rows []T, count int) []T {
	return slices.Concat(rows, slices.Repeat(rows[:1], count-len(rows)))
}

// readPoints reads a point that has a row for each chain or lane.
func readPoints(ctx context.Context, rows point) ([]lbfgs.Point, error) {
	host, err := fetchFloats(ctx, rows.q, rows.grad, rows.logp)
	if err != nil {
		return nil, err
	}
	all, dim := make([]lbfgs.Point, len(host[2])), rows.q.Dim(1)
	for i := range all {
		p := &all[i]
		// Copies, so that a point which is kept does not keep its whole batch.
		p.Q, p.Grad, p.LogP = slices.Clone(host[0][i*dim:][:dim]), slices.Clone(host[1][i*dim:][:dim]), host[2][i]
		if !isFinite(p.LogP + floats.Sum(p.Grad) + floats.Sum(p.Q)) {
			p.LogP = math.Inf(-1)
		}
	}
	return all, nil
}

func isFinite(x float64) bool { return math.Abs(x) < math.Inf(1) }

// search runs climb from each of some starts: the chains', and unless those were given, random ones to make up the number.
// Each is a coroutine that waits at every evaluation until the other lanes have asked for theirs.
func (s *sampler) search(ctx context.Context, climb func(i int, f lbfgs.Density, from lbfgs.Point)) error {
	if err := s.findStarts(ctx); err != nil {
		return err
	}
	starts, err := readPoints(ctx, s.at)
	if err != nil {
		return err
	}
	count := searches
	if len(s.Init) > 0 {
		count = min(s.Chains, searches)
	}
	type lane struct {
		next   func() ([]float64, bool)
		answer lbfgs.Point
	}
	lanes, begun := make([]*lane, s.lanes()), 0
	for j := range lanes {
		l := new(lane)
		var stop func()
		l.next, stop = iter.Pull(func(ask func([]float64) bool) {
			f := func(q []float64) lbfgs.Point {
				if !ask(q) {
					return lbfgs.Point{Q: q, LogP: math.Inf(-1)} // which soon ends any climb
				}
				return l.answer
			}
			for begun < count {
				i := begun
				begun++
				if i < len(starts) {
					climb(i, f, starts[i])
				} else if from := s.randomStart(f, s.generator(i)); isFinite(from.LogP) {
					climb(i, f, from)
				}
			}
		})
		defer stop()
		lanes[j] = l
	}
	defer func() { begun = count }()
	for {
		var asked [][]float64
		lanes = slices.DeleteFunc(lanes, func(l *lane) bool {
			q, waits := l.next()
			if waits {
				asked = append(asked, q)
			}
			return !waits
		})
		answers, err := s.points(ctx, asked, s.lanes())
		if err != nil || len(answers) == 0 {
			return err
		}
		for j, l := range lanes {
			l.answer = answers[j]
		}
	}
}

// generator returns one of the run's streams of random numbers on the host. The searches have those below their count.
func (s *sampler) generator(stream int) *rand.Rand {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], s.Seed)
	binary.LittleEndian.PutUint64(seed[8:], uint64(stream))
	return rand.New(rand.NewChaCha8(seed))
}

func (s *sampler) randomStart(f lbfgs.Density, r *rand.Rand) (at lbfgs.Point) {
	for range mostStarts {
		q := make([]float64, s.Dim())
		for i := range q {
			q[i] = startRadius * (2*r.Float64() - 1)
		}
		if at = f(q); isFinite(at.LogP) {
			break
		}
	}
	return at
}

func (s *sampler) standardNormal(r *rand.Rand) []float64 {
	z := make([]float64, s.Dim())
	for i := range z {
		z[i] = r.NormFloat64()
	}
	return z
}
