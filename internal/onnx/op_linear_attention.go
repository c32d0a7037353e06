package onnx

import (
	"math"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
)

func init() {
	registerAll("LinearAttention", linearAttentionOp)
	checkAtLoad(func(c *call) {
		rule := c.textAttr("update_rule", "gated_delta")
		c.require(c.has(4) == strings.Contains(rule, "gated") && c.has(5) == strings.Contains(rule, "delta"),
			"update_rule is %q, but the gated rules and no others take decay, and the delta rules and no others beta", rule)
		queries, keys, values := c.intAttr("q_num_heads", 0), c.intAttr("kv_num_heads", 0), c.intAttr("v_num_heads", 0)
		c.require(values == 0 && queries%keys == 0 || values > 0 && queries == keys && values%keys == 0,
			"there are %d, %d and %d heads of queries, keys and values", queries, keys, values)
	}, "LinearAttention")
}

// linearAttentionOp keeps a matrix for each head, and for each token in turn:
//
//	state = exp(decay) * state                 under a gated rule
//	value = beta * (value - keyᵀ·state)        under a delta rule
//	state = state + key ⊗ value
//	result = scale * queryᵀ·state
func linearAttentionOp(c *call) []*tensor {
	queries, keys := c.intAttr("q_num_heads", 0), c.intAttr("kv_num_heads", 0)
	heads := max(c.intAttr("v_num_heads", 0), keys) // of the state
	// A row is one token's [batch heads features], with each of the given heads repeated to make up at least those of the state.
	rows := func(i, given int) *tensor {
		x := c.apart(c.in(i).Cast(axle.Float32), given).Transpose(2, 0, 1, 3)
		return repeatAxis(x, 2, 3, max(heads/given, 1))
	}
	q, k, v := rows(0, queries), rows(1, keys), rows(2, heads)
	length, batch, results := q.Dim(0), q.Dim(1), q.Dim(2)
	in := []*tensor{q.Reshape(length, batch, heads, results/heads, q.Dim(3)), k.Unsqueeze(-1), v.Unsqueeze(-2)}
	rule := c.textAttr("update_rule", "gated_delta")
	gated, delta := strings.Contains(rule, "gated"), strings.Contains(rule, "delta")
	if gated {
		in = append(in, rows(4, heads).Exp().Unsqueeze(-1))
	}
	if delta {
		in = append(in, rows(5, min(c.in(5).Dim(-1), heads)).Unsqueeze(-1))
	}
	shape, stateType := []int{batch, heads, k.Dim(3), v.Dim(3)}, c.arg(0).dtype
	state := c.full(axle.Float32, 0, shape...)
	if c.has(3) {
		c.require(slices.Equal(c.arg(3).shape, shape), "the state is %v, not %v", c.arg(3).shape, shape)
		state, stateType = c.in(3).Cast(axle.Float32), c.arg(3).dtype
	}
	final, stacked := axle.ScanRows(in, func(carry, row []*tensor) (next, out []*tensor) {
		state, query, key, value := carry[0], row[0], row[1], row[2]
		if gated {
			state = state.Mul(row[3])
		}
		if delta {
			value = value.Sub(key.Transpose(0, 1, 3, 2).MatMul(state)).Mul(row[len(row)-1])
		}
		state = state.Add(key.Mul(value))
		return []*tensor{state}, []*tensor{query.MatMul(state), state}[:1+ints.Bit(c.wants(2))]
	}, state)
	checkUsable(final[0])
	scale := c.floatAttr("scale", 0)
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(k.Dim(3)))
	}
	y := stacked[0].Mul(scale).Reshape(length, batch, results*v.Dim(3)).Transpose(1, 0, 2)
	out := []*tensor{y.Cast(c.arg(0).dtype), final[0].Cast(stateType)}
	if c.wants(2) {
		out = append(out, composite.MoveAxis(stacked[1], 0, 1).Cast(stateType))
	}
	return out
}
