package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/onnx"
)

// scheduler is the goroutine that steps a decoder's sequences, for as long as there are any. This is continuous batching:
//
//	read the prompt of each new sequence for which there is room, and give it a row of a batch
//	step each batch; a sequence that ends leaves its row
//
// A sequence goes alone, through Run, if the model cannot be padded or a step of its batch has failed. So one that is
// at fault fails by itself.
type scheduler struct {
	*Decoder
	batches map[string]*batch // by the shapes of what the encoder gave
	alone   []*sequence
}

func (s *scheduler) serve() {
	s.batches = make(map[string]*batch)
	for {
		// Texts that come while a prompt is read join at once. A step for fewer rows might have to be planned, and be used only once.
		for range 2 {
			admitted, idle := s.admit()
			if idle {
				return
			}
			for _, q := range admitted {
				s.begin(q)
			}
		}
		for key, b := range s.batches {
			if s.stepBatch(b); b.count() == 0 {
				b.close()
				delete(s.batches, key)
			}
		}
		s.alone = slices.DeleteFunc(s.alone, func(q *sequence) bool { return !s.advance(q, s.stepAlone) })
	}
}

// admit takes the waiting sequences for which there is room. If there is nothing to do, the goroutine must end.
func (s *scheduler) admit() (admitted []*sequence, idle bool) {
	active := len(s.alone)
	for _, b := range s.batches {
		active += b.count()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nobody waits for word of these, and each would hold a row for a step.
	s.waiting = slices.DeleteFunc(s.waiting, func(q *sequence) bool { return q.ctx.Err() != nil })
	count := min(len(s.waiting), s.options.Sequences-active)
	admitted = slices.Clone(s.waiting[:count])
	s.waiting = slices.Delete(s.waiting, 0, count)
	s.running = active+count > 0
	return admitted, !s.running
}

// guarded calls f with a context that ends with the given one or with the decoder.
func (s *scheduler) guarded(ctx context.Context, f func(ctx context.Context) error) (err error) {
	defer fault.ReportBug(&err, "generating") // no caller could recover from a panic on this goroutine
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	if err = ctx.Err(); err == nil && s.life.Err() == nil {
		err = f(ctx)
	}
	if s.life.Err() != nil {
		return errDecoderClosed
	}
	return err
}

// advance picks one sequence's next token from the scores that run gives, and reports whether it goes on.
func (s *scheduler) advance(q *sequence, run func(context.Context, *axle.Scope, *sequence) (*axle.Tensor, error)) bool {
	var picked []int32
	err := s.guarded(q.ctx, func(ctx context.Context) error {
		scope := axle.NewScope()
		scores, err := run(ctx, scope, q)
		scope.Keep(scores)
		scope.Close() // before the read, so that the cache is written in place
		if err == nil {
			defer scores.Close()
			picked, err = s.picker.pick(ctx, scores, []*sequence{q})
		}
		return err
	})
	if err != nil {
		return q.send(err)
	}
	return q.take(picked[0])
}

// begin reads all of a sequence's tokens, and gives it a place.
func (s *scheduler) begin(q *sequence) {
	if !s.advance(q, s.readPrompt) {
		return
	}
	key := ""
	for _, name := range slices.Sorted(maps.Keys(q.state)) {
		shape := q.state[name].Shape()
		if axis, grows := s.step.axes[name]; grows {
			q.alone = q.alone || shape[axis] != q.cached() && !q.padded // the cache has a sliding window
			shape[axis] = 0
		}
		key += fmt.Sprint(shape)
	}
	if q.alone || q.cached() >= s.step.unpaddedFrom {
		for name, axis := range s.step.axes {
			if cache := q.state[name]; q.padded {
				q.state[name] = cache.Slice(axis, 0, q.cached())
				cache.Close()
			}
		}
		s.alone = append(s.alone, q)
		return
	}
	if s.batches[key] == nil {
		s.batches[key] = &batch{wiring: s.step}
	}
	s.batches[key].joining = append(s.batches[key].joining, q)
}

func (s *scheduler) stepBatch(b *batch) {
	var picked []int32
	err := s.guarded(s.life, func(ctx context.Context) error {
		scores, err := b.step(ctx)
		if err == nil {
			defer scores.Close()
			picked, err = s.picker.pick(ctx, scores, b.rows)
		}
		return err
	})
	if err == nil {
		for i, q := range b.rows {
			if q != nil && !q.take(picked[i]) {
				b.rows[i] = nil
			}
		}
		return
	}
	for _, q := range b.close() {
		q.alone = true
		s.begin(q)
	}
}

// readPrompt computes only the last token's scores, if the model can be traced.
func (s *scheduler) readPrompt(ctx context.Context, scope *axle.Scope, q *sequence) (*axle.Tensor, error) {
	if q.encoded == nil && q.Source != nil {
		if err := s.encode(ctx, q); err != nil {
			return nil, err
		}
	}
	q.dropState()
	q.state = make(map[string]*axle.Tensor)
	w, d := s.first, s.first.model.device
	names := slices.Sorted(maps.Keys(q.encoded))
	for _, name := range names {
		if s.step.takes(name) {
			q.state[name] = q.encoded[name].To(d)
		}
	}
	results, err := w.readPadded(ctx, scope, q, names)
	if q.padded = err == nil; onnx.CannotPad(err) {
		results, err = w.readExactly(ctx, scope, q, names)
	}
	if err != nil {
		return nil, err
	}
	scores := q.keep(scope, w, results)
	for _, spec := range s.step.model.info.Inputs {
		if t := q.state[spec.Name]; t != nil && t.Rank() != len(spec.Shape) {
			return nil, fault.New(axle.ErrShape, "the prompt's pass gives %v for %q, which must be %v", t.Shape(), spec.Name, spec)
		}
	}
	return scores, nil
}

// promptArguments returns the number of tokens, those with zeros after them, and the named results of the encoder.
func (w *wiring) promptArguments(scope *axle.Scope, q *sequence, names []string, room int) []*axle.Tensor {
	d, tokens := w.model.device, make([]int32, room)
	in := []*axle.Tensor{scope.Track(axle.FromSlice(d, []int64{int64(copy(tokens, q.tokens))})), scope.Track(axle.FromSlice(d, tokens))}
	for _, name := range names {
		in = append(in, q.encoded[name])
	}
	return in
}

// promptPass takes what promptArguments returns.
func (w *wiring) promptPass(scope *axle.Scope, names []string, in []*axle.Tensor) pass {
	none := scope.Track(axle.Full(w.model.device, axle.Int64, 0))
	return pass{tokens: in[1], cached: none, room: in[1].Size(), prompt: true, state: named(names, in[2:])}
}

// readPadded leaves zeros at the end of each cache.
func (w *wiring) readPadded(ctx context.Context, scope *axle.Scope, q *sequence, names []string) ([]*axle.Tensor, error) {
	in := w.promptArguments(scope, q, names, w.program.PromptRoom(len(q.tokens)))
	return w.callPadded(ctx, onnx.Pass{Fresh: len(q.tokens)}, in, func(scope *axle.Scope, in []*axle.Tensor, walk onnx.Walk) ([]*axle.Tensor, error) {
		p := w.promptPass(scope, names, in)
		p.total = in[0]
		out, err := walk(w.inputs(scope, p), in[len(in)-1])
		if err != nil {
			return nil, err
		}
		return w.results(scope, out), nil
	})
}

// readExactly traces the model for the prompt's own length, or else interprets it.
func (w *wiring) readExactly(ctx context.Context, scope *axle.Scope, q *sequence, names []string) ([]*axle.Tensor, error) {
	in := w.promptArguments(scope, q, names, len(q.tokens))
	results, err := w.replay(ctx, in, func(scope *axle.Scope, in []*axle.Tensor) ([]*axle.Tensor, error) {
		out, err := w.program.Inline(ctx, w.inputs(scope, w.promptPass(scope, names, in)))
		if err != nil {
			return nil, err
		}
		return w.results(scope, out), nil
	})
	if err != nil && !errors.Is(err, axle.ErrClosed) {
		return w.run(ctx, scope, w.inputs(scope, w.promptPass(scope, names, in)))
	}
	return results, err
}

func (s *scheduler) stepAlone(ctx context.Context, scope *axle.Scope, q *sequence) (*axle.Tensor, error) {
	d := s.step.model.device
	numbers := scope.Track(axle.FromSlice(d, []int64{int64(q.tokens[q.cached()]), int64(q.cached())}))
	p := pass{tokens: numbers.Slice(0, 0, 1), cached: numbers.Index(0, 1), room: len(q.tokens), state: q.state}
	results, err := s.step.run(ctx, scope, s.step.inputs(scope, p))
	if err != nil {
		return nil, err
	}
	return q.keep(scope, s.step, results), nil
}

// leastSource is the fewest tokens to which a source is padded.
const leastSource = 32

// encode runs the encoder. If the decoder takes a mask of the result, that is padded to a power of two, so that
// sources of different lengths can share a batch.
func (s *scheduler) encode(ctx context.Context, q *sequence) error {
	scope, encoder := axle.NewScope(), s.options.Encoder
	defer scope.Close()
	source := make(map[string]*axle.Tensor)
	for name, t := range q.Source {
		source[name] = scope.Track(t.To(encoder.device))
	}
	at := slices.IndexFunc(encoder.info.Inputs, func(s Spec) bool { return s.Name == "attention_mask" })
	if ids := source["input_ids"]; at >= 0 && ids != nil && source["attention_mask"] == nil {
		source["attention_mask"] = scope.Track(axle.Full(encoder.device, encoder.info.Inputs[at].DType, 1, ids.Shape()...))
	}
	out, err := encoder.run(ctx, source)
	if err != nil {
		return fmt.Errorf("the encoder %s: %w", encoder.name, err)
	}
	for _, t := range out {
		scope.Track(t)
	}
	hidden := out[0]
	if hidden.Rank() != 3 || hidden.Dim(0) != 1 {
		return fault.New(axle.ErrShape, "the encoder gives %v, not [1 tokens features]", hidden.Shape())
	}
	encoded := map[string]*axle.Tensor{hiddenStates: hidden}
	if s.first.takes(sourceMask) {
		length, seen := hidden.Dim(1), source["attention_mask"]
		if seen.Dim(1) != length {
			seen = scope.Track(axle.Full(encoder.device, axle.Int64, 1, 1, length))
		}
		more := max(ints.CeilPow2(length), leastSource) - length
		encoded[hiddenStates], encoded[sourceMask] = hidden.Pad(1, 0, more, 0), seen.Cast(axle.Int64).Pad(1, 0, more, 0)
	}
	if err := axle.Eval(ctx, slices.Collect(maps.Values(encoded))...); err != nil {
		return err
	}
	for _, t := range encoded {
		scope.Keep(t)
	}
	q.encoded = encoded
	return nil
}

func named(names []string, ts []*axle.Tensor) map[string]*axle.Tensor {
	m := make(map[string]*axle.Tensor, len(names))
	for i, name := range names {
		m[name] = ts[i]
	}
	return m
}
