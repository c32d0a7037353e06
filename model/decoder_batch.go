package model

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/onnx"
)

// batch is sequences that share each step. The step is the model's for a batch of one, with a padded cache, mapped over
// the rows. So each row has its own length, even if the model takes no mask, and none can affect another.
type batch struct {
	*wiring
	rows    []*sequence // nil where a row is idle
	joining []*sequence

	names      []string       // of the inputs that last from step to step
	state      []*axle.Tensor // each with an axis of rows before its own
	capacity   int            // of the caches, in tokens
	tokenBytes int            // in one row of them
}

func (b *batch) members() []*sequence {
	return slices.DeleteFunc(slices.Concat(b.rows, b.joining), func(q *sequence) bool { return q == nil })
}

func (b *batch) count() int { return len(b.members()) }

// close empties the batch, and returns its sequences.
func (b *batch) close() []*sequence {
	members := b.members()
	axle.Close(b.state...)
	*b = batch{wiring: b.wiring}
	return members
}

// rowsFor rounds up to one of 1, 2, 3, 4, 6, 8, 12, 16 and so on, since each number of rows has its own plan.
func rowsFor(count int) int { return ints.RoundUp(count, max(ints.CeilPow2(count)/4, 1)) }

// arrange makes the state as large as the sequences need, and moves in those that are joining.
func (b *batch) arrange(ctx context.Context) error {
	members, longest := b.members(), 0
	for _, q := range members {
		longest = max(longest, q.cached())
	}
	if b.names == nil {
		b.names = slices.Sorted(maps.Keys(members[0].state))
		for _, name := range b.names {
			like := members[0].state[name]
			b.state = append(b.state, axle.Full(b.model.device, like.DType(), 0, append([]int{0}, like.Shape()...)...))
			if axis, grows := b.axes[name]; grows {
				b.tokenBytes += like.Size() / like.Dim(axis) * like.DType().Bits() / 8
			}
		}
	}
	rows := rowsFor(len(members))
	capacity := min(b.program.Capacity(longest, rows*b.tokenBytes), members[0].context) // the model's tables may end there
	if rows != len(b.rows) || capacity != b.capacity {
		var kept []int32
		for i, q := range b.rows {
			if q != nil {
				kept = append(kept, int32(i))
			}
		}
		b.rows, b.capacity = append(members[:len(kept):len(kept)], make([]*sequence, rows-len(kept))...), capacity
		err := b.update(ctx, func(scope *axle.Scope, name string, t *axle.Tensor) *axle.Tensor {
			if len(kept) < t.Dim(0) {
				t = t.Take(scope.Track(axle.FromSlice(t.Device(), kept)), 0)
			}
			return b.atCapacity(name, t.Pad(0, 0, rows-len(kept), 0))
		})
		if err != nil {
			return err
		}
	}
	for len(b.joining) > 0 {
		q, row := b.joining[0], slices.Index(b.rows, nil)
		b.rows[row], b.joining = q, b.joining[1:]
		at := axle.FromSlice(b.model.device, []int32{int32(row)}, 1)
		err := b.update(ctx, func(scope *axle.Scope, name string, t *axle.Tensor) *axle.Tensor {
			return t.UpdateSlice(0, scope.Track(at.Reshape()), b.atCapacity(name, scope.Track(q.state[name]).Unsqueeze(0)))
		})
		at.Close()
		if q.dropState(); err != nil {
			return err
		}
	}
	return nil
}

// atCapacity adds zeros to some rows of a cache, or cuts zeros off.
func (b *batch) atCapacity(name string, rows *axle.Tensor) *axle.Tensor {
	axis, grows := b.axes[name]
	if !grows {
		return rows
	}
	return rows.Pad(axis+1, 0, max(b.capacity-rows.Dim(axis+1), 0), 0).Slice(axis+1, 0, b.capacity)
}

// update replaces each tensor of the state, in place if it can.
func (b *batch) update(ctx context.Context, f func(scope *axle.Scope, name string, t *axle.Tensor) *axle.Tensor) error {
	scope := axle.NewScope()
	for i, name := range b.names {
		b.state[i] = scope.Keep(f(scope, name, scope.Track(b.state[i])))
	}
	scope.Close()
	return axle.Eval(ctx, b.state...)
}

// step gives each sequence's last token to the model, and returns each row's scores for the next.
func (b *batch) step(ctx context.Context) (*axle.Tensor, error) {
	if err := b.arrange(ctx); err != nil {
		return nil, err
	}
	numbers, lengths := make([]int64, 0, 2*len(b.rows)), make([]int, len(b.rows))
	for i, q := range b.rows {
		token := int32(0)
		if lengths[i] = 1; q != nil {
			token, lengths[i] = q.tokens[q.cached()], q.cached()
		}
		numbers = append(numbers, int64(token), int64(lengths[i]))
	}
	given := axle.FromSlice(b.model.device, numbers, len(b.rows), 2)
	defer given.Close()
	results, err := b.callPadded(ctx, onnx.Pass{Past: lengths, Capacity: b.capacity, Fresh: 1}, append([]*axle.Tensor{given}, b.state...), b.trace)
	if onnx.CannotPad(err) && !errors.Is(err, axle.ErrOutOfMemory) {
		b.unpaddedFrom = min(b.unpaddedFrom, slices.Max(lengths))
	}
	if err != nil {
		return nil, err
	}
	for i, name := range b.fed {
		at := slices.Index(b.names, name)
		b.state[at].Close()
		b.state[at] = results[1+i]
	}
	return results[0], nil
}

// trace takes each row's token and length, its state, and its sizes.
func (b *batch) trace(scope *axle.Scope, in []*axle.Tensor, walk onnx.Walk) (out []*axle.Tensor, err error) {
	row := func(in ...*axle.Tensor) []*axle.Tensor {
		numbers := scope.Track(in[0].To(b.model.device))
		p := pass{tokens: numbers.Slice(0, 0, 1), cached: numbers.Index(0, 1), room: b.capacity, state: named(b.names, in[1:])}
		var out []*axle.Tensor
		if out, err = walk(b.inputs(scope, p), in[len(in)-1]); err != nil {
			return in[:1]
		}
		return b.results(scope, out)
	}
	if len(b.rows) > 1 {
		out = axle.Map(row)(in...)
		return out, err
	}
	only := make([]*axle.Tensor, len(in))
	for i, t := range in {
		only[i] = scope.Track(t.Squeeze(0))
	}
	for _, t := range row(only...) {
		out = append(out, t.Unsqueeze(0))
	}
	return out, err
}
