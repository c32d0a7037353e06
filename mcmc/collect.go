package mcmc

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/internal/native/hostmem"
	"github.com/axle/axle/random"
)

// prepareResult traces the model's functions once, to learn their results and report their faults before any work.
func (s *sampler) prepareResult() error {
	s.result = &Result{Chains: s.Chains, Metric: Diagonal, options: s.Options, parameters: len(s.model.Params), transitions: make([][]Transition, s.Chains)}
	s.result.options.Init, s.result.options.Progress = nil, nil
	s.report = axle.Jit(func(in ...tensor) tensors {
		return axle.Map(func(row ...tensor) tensors {
			names, values := s.variables(row[0], row[1])
			s.result.variables = nil
			for i, x := range values {
				s.result.variables = append(s.result.variables, variable{names[i], x.Shape(), make([][]float64, s.Chains)})
				values[i] = x.Cast(s.DType)
			}
			return values
		})(in[0].Reshape(-1, s.Dim()), s.drawKeys(in[1], in[2]))
	})
	scope := axle.NewScope()
	defer func() { _ = scope.Close() }()
	draws := scope.Track(axle.Full(s.device, s.DType, 0, s.Chains, s.rows, s.Dim()))
	for _, x := range s.report(draws, scope.Track(random.Key(s.device, 0)), scope.Track(upload(s.device, uint32(0)))) {
		if err := x.Err(); err != nil {
			return err
		}
	}
	return nil
}

// drawKeys returns Generate's key for each row of a block whose first draw has the given number: [Chains*rows 2].
// A key depends only on the seed, the chain and the draw's number.
func (s *sampler) drawKeys(key, first tensor) tensor {
	chains := axle.Arange(s.device, axle.Uint64, s.Chains).ShiftLeft(32).Unsqueeze(1)
	draws := axle.Arange(s.device, axle.Uint32, s.rows).Add(first).Cast(axle.Uint64)
	return random.Fold(key, chains.Or(draws)).Reshape(-1, 2)
}

// With thousands of chains, making room for the draws on the host, reading them and sorting them by chain take
// as long as drawing them. So all that goes on while the device works, and s.sorting says when they are done.

// mostReserved bounds the elements that room is made for ahead, since a run may be meant to be cancelled.
const mostReserved = 1 << 27

// reserve makes room for the draws, and for one block as it comes from the device.
func (s *sampler) reserve() error {
	r, width := s.result, recordSize
	var err error
	s.staged = make([][]float64, len(r.variables)+1)
	for i, v := range r.variables {
		err = cmp.Or(err, makeRoom(s.staged[i:i+1], s.Chains*s.rows*v.size()))
		width += v.size()
	}
	err = cmp.Or(err, makeRoom(s.staged[len(r.variables):], s.Chains*s.rows*recordSize))
	draws := min(s.Draws, mostReserved/s.Chains/width)
	for _, v := range r.variables {
		err = cmp.Or(err, makeRoom(v.values, draws*v.size()))
	}
	return cmp.Or(err, makeRoom(r.transitions, draws))
}

// makeRoom gives each chain an empty slice whose room the system has already had to find.
// They are parts of one allocation, since many would set off the collector again and again.
func makeRoom[T any](chains [][]T, each int) error {
	all, err := hostmem.Make[T](len(chains) * each)
	if err != nil {
		return fmt.Errorf("keeping the draws: %w", err)
	}
	multicore.Each(len(chains), func(chain int) {
		clear(all[chain*each:][:each])
		chains[chain] = all[chain*each:][:0:each]
	})
	return nil
}

// collect starts to move the last block's count draws, which follow drawn earlier ones, to the result.
func (s *sampler) collect(ctx context.Context, drawn, count int) error {
	first := upload(s.device, uint32(drawn))
	defer first.Close()
	all := append(s.report(s.draws, s.generateKey, first), s.records.Reshape(s.records.Shape()...))
	err := axle.Eval(ctx, all...)
	if err = cmp.Or(s.collected(), err); err != nil {
		return err
	}
	s.sorting.Go(func() {
		failures := make([]error, len(all))
		var reads sync.WaitGroup
		for i, x := range all {
			reads.Go(func() {
				defer x.Close()
				s.staged[i], failures[i] = readFloats(s.staged[i], x)
			})
		}
		reads.Wait()
		if s.unread = cmp.Or(failures...); s.unread == nil {
			multicore.Each(s.Chains, func(chain int) { s.sort(chain, count) })
			s.result.Draws += count
		}
	})
	return nil
}

// collected waits until the result has all that collect was given.
func (s *sampler) collected() error {
	s.sorting.Wait()
	return s.unread
}

// sort appends a chain's count staged draws to the result.
func (s *sampler) sort(chain, count int) {
	r := s.result
	rows := func(i, size int) []float64 { return s.staged[i][chain*s.rows*size:][:count*size] }
	for i, v := range r.variables {
		v.values[chain] = append(v.values[chain], rows(i, v.size())...)
	}
	transitions := r.transitions[chain] // its neighbours in that slice are other cores'
	for row := range slices.Chunk(rows(len(r.variables), recordSize), recordSize) {
		transitions = append(transitions, Transition{
			LogDensity: row[atLogDensity], Acceptance: row[atAcceptance], StepSize: row[atStepSize], Energy: row[atEnergy],
			Depth: int(row[atDepth]), Steps: int(row[atSteps]), Divergent: row[atDivergent] != 0,
		})
	}
	r.transitions[chain] = transitions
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

// fetchFloats reads tensors with one wait for the device.
func fetchFloats(ctx context.Context, xs ...tensor) ([][]float64, error) {
	raw, err := axle.Fetch(ctx, xs...)
	all := make([][]float64, len(raw))
	for i, bytes := range raw {
		all[i] = make([]float64, xs[i].Size())
		wide := xs[i].DType() == axle.Float64
		for j := range all[i] {
			if wide {
				all[i][j] = math.Float64frombits(binary.LittleEndian.Uint64(bytes[8*j:]))
			} else {
				all[i][j] = float64(math.Float32frombits(binary.LittleEndian.Uint32(bytes[4*j:])))
			}
		}
	}
	return all, err
}

// fromFloats undoes readFloats.
func fromFloats(d *axle.Device, dt axle.DType, values []float64, shape ...int) tensor {
	if dt == axle.Float64 {
		return axle.FromSlice(d, values, shape...)
	}
	narrow := make([]float32, len(values)) // on the host, since d may have no Float64
	for i, x := range values {
		narrow[i] = float32(x)
	}
	return axle.FromSlice(d, narrow, shape...)
}
