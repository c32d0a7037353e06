package attention_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/rewrite"
	"github.com/axle/axle/internal/ops/attention"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// ragged is attention in which each row of the batch has its own number of keys.
type ragged struct {
	queries, keys int
	lengths       []int64
	spelledOut    bool
	repeats       int // of each head's keys and values, as an export of grouped-query attention has them
	moreValues    int // that the mask of the values lets through
}

const raggedHeads, raggedWidth = 2, 16

func (r ragged) apply(in ...*axle.Tensor) []*axle.Tensor {
	q, k, v, lengths := in[0], in[1], in[2], in[3].Reshape(-1, 1, 1, 1)
	if r.repeats > 1 {
		repeated := func(x *axle.Tensor) *axle.Tensor {
			return x.Unsqueeze(2).BroadcastTo(x.Dim(0), raggedHeads, r.repeats, r.keys, raggedWidth).Reshape(x.Dim(0), -1, r.keys, raggedWidth)
		}
		q, k, v = q.Reshape(q.Dim(0), raggedHeads*r.repeats, -1, raggedWidth), repeated(k), repeated(v)
	}
	key := axle.Arange(q.Device(), axle.Int64, r.keys)
	seen, kept := key.Less(lengths), lengths
	if r.moreValues > 0 {
		kept = lengths.Add(r.moreValues)
	}
	v = axle.Where(key.Unsqueeze(1).Less(kept), v, 0)
	if r.spelledOut {
		weights := axle.Where(seen, q.MatMul(k.Transpose(0, 1, 3, 2)), math.Inf(-1)).Softmax(-1)
		return []*axle.Tensor{axle.Where(weights.IsNaN(), 0, weights).MatMul(v)}
	}
	return []*axle.Tensor{attention.Attend(q, k, v, attention.Scoring{Scoring: graph.Scoring{Scale: 1}, Masks: []*axle.Tensor{seen}})}
}

// inputs have NaNs past each length. It also returns what plain loops make of them.
func (r ragged) inputs(d *axle.Device) (in []*axle.Tensor, want []float64) {
	rng, sets := rand.New(rand.NewPCG(3, 4)), len(r.lengths)*raggedHeads
	draw := func(lines int, limited bool) []float32 {
		x := make([]float32, sets*lines*raggedWidth)
		for i := range x {
			x[i] = rng.Float32() - 0.5
			if line := i / raggedWidth; limited && int64(line%lines) >= r.lengths[line/lines/raggedHeads] {
				x[i] = float32(math.NaN())
			}
		}
		in = append(in, axle.FromSlice(d, x, len(r.lengths), raggedHeads, lines, raggedWidth))
		return x
	}
	q, k, v := draw(r.queries, false), draw(r.keys, true), draw(r.keys, true)
	for row := range sets * r.queries {
		set := row / r.queries
		sums, total := make([]float64, raggedWidth), 0.0
		for key := range min(int(r.lengths[set/raggedHeads]), r.keys) {
			at, dot := (set*r.keys+key)*raggedWidth, 0.0
			for f := range raggedWidth {
				dot += float64(q[row*raggedWidth+f]) * float64(k[at+f])
			}
			total += math.Exp(dot)
			for f := range sums {
				sums[f] += math.Exp(dot) * float64(v[at+f])
			}
		}
		for _, sum := range sums {
			want = append(want, sum/max(total, math.SmallestNonzeroFloat64))
		}
	}
	return append(in, axle.FromSlice(d, r.lengths)), want
}

func (r ragged) flash(in []*axle.Tensor, target string) *graph.FlashAttrs {
	traced := expect.Must(bridge.Trace("test", r.apply, in))
	defer traced.Close()
	lowered, _ := traced.Graph.Lower()
	nodes := rewrite.FuseAttention(lowered, kerneltest.Target(target)).Nodes
	return nodes[slices.IndexFunc(nodes, func(n *graph.Node) bool { return n.Op == graph.FlashAttention })].Flash()
}

var raggedProblems = []ragged{
	{queries: 1, keys: 1100, lengths: []int64{1, 700}},
	{queries: 3, keys: 96, lengths: []int64{0, 33, 1 << 40, -5}, spelledOut: true},
	{queries: 40, keys: 140, lengths: []int64{129, 7}},
	{queries: 20, keys: 48, lengths: []int64{35}, spelledOut: true},
	{queries: 3, keys: 64, lengths: []int64{35, 2}, spelledOut: true, repeats: 3},
	{queries: 8, keys: 40, lengths: []int64{21}, repeats: 4},
}

func (r ragged) check(t *testing.T, d *axle.Device) {
	in, want := r.inputs(d)
	for i, got := range devicetest.Floats(t, r.apply(in...)[0]) {
		if !(math.Abs(got-want[i]) < 1e-5) {
			t.Fatalf("%+v: element %d is %v, want %v", r, i, got, want[i])
		}
	}
}

func TestKeysPastARowsLengthAreNeverRead(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, r := range raggedProblems {
			r.check(t, d)
		}
	})
	for _, target := range []string{"a large GPU", "wide subgroups", "the least GPU", "AVX2", "NEON"} {
		d := devicetest.Simulate(t, kerneltest.Target(target))
		for _, r := range raggedProblems {
			r.check(t, d)
			in, _ := r.inputs(d)
			if flash := r.flash(in, target); !flash.HasLengths || flash.Rows != r.queries {
				t.Errorf("%s: the kernel of %+v has %v, and lengths: %v", target, r, flash, flash.HasLengths)
			}
		}
	}
}

func TestAValuePastTheKeysLengthStillSpreadsItsNaN(t *testing.T) {
	r := ragged{queries: 1, keys: 64, lengths: []int64{30}, moreValues: 1}
	in, _ := r.inputs(devicetest.Open(t, "cpu"))
	if got := devicetest.Floats(t, r.apply(in...)[0]); !math.IsNaN(got[0]) || r.flash(in, "AVX2").HasLengths {
		t.Errorf("got %v, want NaNs", got)
	}
}
