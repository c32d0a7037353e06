package attention_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/ops/attention"
)

// form is a way to write attention.
type form int

const (
	library  form = iota // this package's
	softmax              // as a model is exported: a row that sees no key is NaN
	guarded              // as PyTorch exports it: q and k are scaled, and weights that are NaN become zero
	longhand             // with its own Max, Exp and Sum
)

// problem takes q, k and v with the heads inside the sequence, as a model's projections give them, and then
// a bias of [heads queries keys] and a mask of [batch 1 1 keys], which shows the keys where it is positive.
type problem struct {
	form                                                  form
	dtype                                                 axle.DType
	batch, heads, shared, queries, keys, features, values int

	biased, masked, causal bool
	cap                    float64
}

func (p problem) String() string {
	type fields problem
	return fmt.Sprint(fields(p))
}

func (p problem) shapes() [][]int {
	bias := []int{1, 1, 1}
	if p.biased {
		bias = []int{p.heads, p.queries, p.keys}
	}
	return [][]int{
		{p.batch, p.queries, p.heads, p.features}, {p.batch, p.keys, p.shared, p.features}, {p.batch, p.keys, p.shared, p.values},
		bias, {p.batch, 1, 1, p.keys},
	}
}

// inputs are multiples of 1/2 in [-1, 1], whose products sum exactly in every float dtype.
func (p problem) inputs() (in [][]float64) {
	r := rand.New(rand.NewPCG(uint64(p.keys), uint64(p.queries)))
	for _, shape := range p.shapes() {
		size := 1
		for _, n := range shape {
			size *= n
		}
		xs := make([]float64, size)
		for i := range xs {
			xs[i] = float64(r.IntN(5)-2) / 2
		}
		in = append(in, xs)
	}
	return in
}

func (p problem) upload(t *testing.T, d *axle.Device, in [][]float64) (tensors []*axle.Tensor) {
	for i, shape := range p.shapes() {
		var x *axle.Tensor
		if p.dtype == axle.Float64 {
			x = axle.FromSlice(d, in[i], shape...)
		} else {
			narrow := make([]float32, len(in[i]))
			for j, v := range in[i] {
				narrow[j] = float32(v)
			}
			x = axle.FromSlice(d, narrow, shape...).Cast(p.dtype)
		}
		tensors = append(tensors, x)
	}
	if err := axle.Eval(t.Context(), tensors...); err != nil {
		t.Fatal(err)
	}
	return tensors
}

const scale = 0.375

func (p problem) apply(in ...*axle.Tensor) []*axle.Tensor {
	wide, hidden := axle.Float32, math.Inf(-1)
	if p.dtype == axle.Float64 {
		wide = p.dtype
	}
	q, k, v := in[0].Transpose(0, 2, 1, 3), in[1].Transpose(0, 2, 1, 3), in[2].Transpose(0, 2, 1, 3)
	bias, shown := in[3].Cast(wide), in[4].Greater(0)
	if p.form == library {
		s := attention.Scoring{Scoring: graph.Scoring{Scale: scale, Cap: p.cap, Causal: p.causal, Past: p.keys - p.queries}}
		if p.biased {
			s.Masks = append(s.Masks, bias)
		}
		if p.masked {
			s.Masks = append(s.Masks, shown)
		}
		return []*axle.Tensor{attention.Attend(q.Cast(wide), k.Cast(wide), v.Cast(wide), s).Cast(p.dtype).Transpose(0, 2, 1, 3)}
	}

	forEachHead := func(x *axle.Tensor) *axle.Tensor {
		return x.Unsqueeze(2).BroadcastTo(p.batch, p.shared, p.heads/p.shared, p.keys, x.Dim(3)).Reshape(p.batch, p.heads, p.keys, -1)
	}
	k, rest := forEachHead(k).Transpose(0, 1, 3, 2), scale
	if p.form == guarded {
		q, k, rest = q.Mul(0.5), k.Mul(0.5), scale*4
	}
	scores := q.MatMul(k).Cast(wide).Mul(rest)
	if p.cap != 0 {
		scores = scores.Div(p.cap).Tanh().Mul(p.cap)
	}
	if p.biased {
		scores = scores.Add(bias)
	}
	if p.masked {
		scores = axle.Where(shown, scores, hidden)
	}
	if p.causal {
		last := axle.Arange(q.Device(), axle.Int32, p.queries).Add(p.keys - p.queries).Unsqueeze(1)
		scores = axle.Where(axle.Arange(q.Device(), axle.Int32, p.keys).Greater(last), hidden, scores)
	}
	var weights *axle.Tensor
	if p.form == longhand {
		powers := scores.Sub(scores.Max(-1).Unsqueeze(-1)).Exp()
		weights = powers.Div(powers.Sum(-1).Unsqueeze(-1))
	} else if weights = scores.Softmax(-1); p.form == guarded {
		weights = axle.Where(weights.NotEqual(weights), 0, weights)
	}
	return []*axle.Tensor{weights.Cast(p.dtype).MatMul(forEachHead(v)).Transpose(0, 2, 1, 3)}
}

// plain is the definition, as loops.
func (p problem) plain(in [][]float64) (y []float64) {
	weights := make([]float64, p.keys)
	for row := range p.batch * p.queries * p.heads {
		batch, query, head := row/(p.queries*p.heads), row/p.heads%p.queries, row%p.heads
		keyAt := func(key int) int { return (batch*p.keys+key)*p.shared + head/(p.heads/p.shared) }
		peak, total := math.Inf(-1), 0.0
		for key := range weights {
			score := 0.0
			for f, x := range in[0][row*p.features:][:p.features] {
				score += x * in[1][keyAt(key)*p.features+f]
			}
			if score *= scale; p.cap != 0 {
				score = p.cap * math.Tanh(score/p.cap)
			}
			if p.biased {
				score += in[3][(head*p.queries+query)*p.keys+key]
			}
			if p.masked && in[4][batch*p.keys+key] <= 0 || p.causal && key > query+p.keys-p.queries {
				score = math.Inf(-1)
			}
			weights[key], peak = score, max(peak, score)
		}
		for key, score := range weights {
			weights[key] = math.Exp(score - peak)
			total += weights[key]
		}
		sums := make([]float64, p.values)
		for key, w := range weights {
			if w /= total; p.form == library && math.IsInf(peak, -1) || p.form == guarded && math.IsNaN(w) {
				w = 0
			}
			for i := range sums {
				sums[i] += w * in[2][keyAt(key)*p.values+i]
			}
		}
		y = append(y, sums...)
	}
	return y
}

// tolerances suit results in [-1, 1]. The 16-bit ones allow for rounding the weights, and then the result.
var tolerances = map[axle.DType]float64{axle.Float64: 1e-13, axle.Float32: 2e-6, axle.Float16: 0x1p-10, axle.BFloat16: 0x1p-7}

func (p problem) compare(t *testing.T, got, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%v: %d elements, want %d", p, len(got), len(want))
	}
	for i, x := range got {
		if x != want[i] && !(math.Abs(x-want[i]) <= tolerances[p.dtype]) && !(math.IsNaN(x) && math.IsNaN(want[i])) {
			t.Errorf("%v: element %d is %v, want %v", p, i, x, want[i])
			return
		}
	}
}
