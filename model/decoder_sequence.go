package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/axle/axle"
)

// sequence is one call of Generate. The scheduler never waits for its caller, so a slow reader holds up no other.
type sequence struct {
	Request
	ctx     context.Context
	context int

	// These are the scheduler's.
	tokens  []int32                 // the prompt, and all that have been picked
	state   map[string]*axle.Tensor // what its next step takes, by input, unless a batch has that
	encoded map[string]*axle.Tensor // the encoder's results
	padded  bool                    // the caches in state have zeros after their tokens
	alone   bool                    // it may not join a batch

	mu     sync.Mutex
	unread []int32
	err    error
	ready  chan struct{}
}

var errFinished = errors.New("the sequence is finished")

func newSequence(ctx context.Context, r Request, context int) *sequence {
	r.Stop, r.Source = slices.Clone(r.Stop), maps.Clone(r.Source)
	return &sequence{Request: r, ctx: ctx, context: context, tokens: slices.Clone(r.Prompt), ready: make(chan struct{}, 1)}
}

// cached is the number of its tokens that are in the cache, which is all but the last.
func (s *sequence) cached() int { return len(s.tokens) - 1 }

// draw returns the number in [0, 1) that picks the next token. It depends only on the seed and the token's place.
func (s *sequence) draw() float32 {
	return rand.New(rand.NewPCG(s.Seed, uint64(len(s.tokens)))).Float32()
}

// take passes on the token that has been picked, and reports whether the sequence goes on.
func (s *sequence) take(token int32) bool {
	switch {
	case token < 0:
		return s.send(errors.New("the model's scores are not finite; if it runs in float16, try bfloat16 or float32"))
	case slices.Contains(s.Stop, token):
		return s.send(errFinished)
	}
	s.tokens = append(s.tokens, token)
	switch {
	case len(s.tokens)-len(s.Prompt) == s.MaxTokens:
		return s.send(errFinished, token)
	case len(s.tokens) > s.context:
		return s.send(fmt.Errorf("%w, which is %d tokens", ErrContext, s.context), token)
	}
	return s.send(s.ctx.Err(), token)
}

// send gives the caller tokens, and then the end of the sequence unless err is nil. It reports whether err is.
func (s *sequence) send(err error, tokens ...int32) bool {
	if err != nil {
		s.dropState()
		axle.Close(slices.Collect(maps.Values(s.encoded))...)
	}
	s.mu.Lock()
	s.unread, s.err = append(s.unread, tokens...), err
	s.mu.Unlock()
	select {
	case s.ready <- struct{}{}:
	default:
	}
	return err == nil
}

// receive waits for what has been sent since the last call.
func (s *sequence) receive() (tokens []int32, err error) {
	select {
	case <-s.ready:
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	tokens, s.unread = s.unread, nil
	return tokens, s.err
}

// keep puts the results of a pass in the state, and returns the scores.
func (s *sequence) keep(scope *axle.Scope, w *wiring, results []*axle.Tensor) *axle.Tensor {
	for i, name := range w.fed {
		axle.Close(s.state[name])
		s.state[name] = scope.Keep(results[1+i])
	}
	return results[0]
}

func (s *sequence) dropState() {
	axle.Close(slices.Collect(maps.Values(s.state))...)
	s.state = nil
}
