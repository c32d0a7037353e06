package onnx

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	ir "github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/ops/composite"
)

// A caller that keeps a model's cache traces the model inside functions of its own, which Run would trace twice.

// Cache is an input that a model returns as an output, with more at the end of an axis.
type Cache struct {
	Input, Output, Axis int
}

// Caches lists those of the model.
func (p *Program) Caches() []Cache { return slices.Clone(p.growth.caches) }

// Inline is [Program.Run] for a function that is being traced, and takes no optional inputs. It keeps no trace.
func (p *Program) Inline(ctx context.Context, in []*tensor) ([]*tensor, error) {
	return resultsOrError(p.walk(p.newFrame(ctx, true), new(binding), in))
}

// Capacity returns the room in caches of the given length that are about to get one more token, which takes so many bytes.
func (p *Program) Capacity(length, tokenBytes int) int {
	step, _ := p.steps(tokenBytes)
	_, capacity := spanOfCache(length, 1, max(step, usualStep))
	return capacity
}

// PromptRoom returns the length to which a prompt is padded.
func (p *Program) PromptRoom(length int) int { return p.spanOfLength(length, 1).most }

// Pass describes a decoder's pass over one sequence, or over each row of a Map.
//
// Its caches and its mask have zeros after their true lengths. It returns the caches longer, and padded alike.
// Of the scores it returns only the last token's. It fails unless the model does just that, at every length.
type Pass struct {
	Past     []int // the tokens in each row's caches, or nil for a prompt
	Capacity int   // of those caches
	Fresh    int   // the new tokens: one, or a prompt that is padded to its PromptRoom

	Tokens []int       // the inputs whose last axis is the new tokens'
	Caches map[int]int // the axis of each output that is a cache
	Others []int       // the other outputs that are wanted, which may not be padded
	Scores int
}

// Walk traces a Pass, given the model's inputs and one sequence's sizes.
type Walk func(in []*tensor, sizes *tensor) ([]*tensor, error)

// CannotPad reports whether a Pass has failed because the model needs a trace for each length.
func CannotPad(err error) bool { return errors.Is(err, errCannotPad) }

// Call traces f once for each bucket of lengths and each signature of args. f gets one more, which has a row of sizes for each sequence.
func (t *Traces) Call(ctx context.Context, pass Pass, args []*tensor, f func(args []*tensor, walk Walk) ([]*tensor, error)) ([]*tensor, error) {
	p := t.program
	c := paddedCall{binding: &binding{finish: pass.finish}, types: typesOf(args), args: func() []*tensor { return args }}
	if pass.Past == nil {
		c.bucket, c.rows = p.decoderBucket(span{}, p.spanOfLength(pass.Fresh, 1), nil), [][]int{{0, pass.Fresh, pass.Fresh}}
	} else {
		c.bucket = p.decoderBucket(span{1, pass.Capacity - 1}, span{1, 1}, p.growth.caches)
		c.bucket.mapped = len(pass.Past) > 1
		for _, length := range pass.Past {
			c.rows = append(c.rows, []int{length, 1, length + 1})
		}
	}
	for _, input := range pass.Tokens {
		c.bucket.pad(input, len(p.graph.inputs[input].Shape)-1, freshSize, garbage)
	}
	c.f = func(args ...*tensor) []*tensor {
		out, err := f(args, func(in []*tensor, sizes *tensor) ([]*tensor, error) {
			return resultsOrError(p.walk(p.newFrame(ctx, true), c.binding, append(slices.Clip(in), sizes)))
		})
		if err != nil {
			return []*tensor{composite.Fail("ONNX", failure{err})}
		}
		return out
	}
	out, _, _, err := t.callPadded(ctx, c)
	return out, err
}

func (pass Pass) finish(c *call, out []*value) {
	s := c.frame.symbols
	total, fresh := s.free[totalSize], s.free[freshSize]
	for i, v := range out {
		extents := extentsOf(v)
		if axis, isCache := pass.Caches[i]; isCache {
			provided(axis < len(extents) && extents[axis] == total && countVarying(slices.Delete(extents, axis, axis+1)) == 0)
			out[i] = c.zeroed(v)
		} else if axis := len(extents) - 2; i == pass.Scores && countVarying(extents) > 0 {
			provided(axis >= 0 && extents[axis] == fresh && countVarying(extents) == 1)
			out[i] = c.result(elementAt(c.tensor(v), c.size(s.sum(fresh, constant(-1))), axis))
		} else {
			provided(!slices.Contains(pass.Others, i) || countVarying(extents) == 0)
		}
	}
}

// elementAt is a slice of one place along an axis, for an Int64 scalar that is in range.
func elementAt(x, at *tensor, axis int) *tensor {
	return bridge.Apply("Take", []*axle.Tensor{x, at}, func(in []*ir.Node) (*ir.Node, error) {
		return in[0].Fold(axis).Gather(in[1].Reshape(1, 1, 1)).KnownInRange().Reshape(ir.WithDim(in[0].Shape, axis, 1)...), nil
	})
}
