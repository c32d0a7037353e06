package nn_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/nn"
)

func dot(x, y []float64) (sum float64) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

func attentionTrial(queries, keys int, causal bool, mask string) trial {
	const batch, heads, shared, features, values = 2, 4, 2, 5, 3
	return trial{
		[][]int{{batch, heads, queries, features}, {batch, shared, keys, features}, {batch, shared, keys, values}, {queries, keys}},
		func(v ...*axle.Tensor) *axle.Tensor {
			masks := map[string]*axle.Tensor{"added": v[3], "bool": v[3].Greater(3.01)}
			return nn.Attention(v[0], v[1], v[2], nn.AttentionOptions{Mask: masks[mask], Causal: causal})
		},
		func(v [][]float64) (y []float64) {
			for i, at := range places(batch, heads, queries) {
				first, total, sums := (at[0]*shared+at[1]/(heads/shared))*keys, 0.0, make([]float64, values)
				for j, m := range v[3][at[2]*keys:][:keys] {
					if causal && j > at[2]+keys-queries || mask == "bool" && m <= 3.01 {
						continue
					}
					weight := math.Exp(dot(v[0][i*features:][:features], v[1][(first+j)*features:]) / math.Sqrt(features))
					if mask == "added" {
						weight *= math.Exp(m)
					}
					total += weight
					for f := range sums {
						sums[f] += weight * v[2][(first+j)*values+f]
					}
				}
				for _, sum := range sums {
					y = append(y, sum/max(total, math.SmallestNonzeroFloat64))
				}
			}
			return y
		},
	}
}

func TestAttention(t *testing.T) {
	trials := make(map[string]trial)
	for _, keys := range []int{4, 1027} {
		for _, mask := range []string{"none", "added", "bool"} {
			for _, causal := range []bool{false, true} {
				trials[fmt.Sprint(keys, " ", mask, " ", causal)] = attentionTrial(6, keys, causal, mask)
			}
		}
	}
	checkAll(t, trials, "1027 bool true")
}

func TestAttentionReportsBadShapesAsItsOwn(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	ones := func(shape ...int) *axle.Tensor { return axle.Full(d, axle.Float16, 1, shape...) }
	x := ones(2, 3, 4)
	for says, in := range map[string]struct{ k, v, mask *axle.Tensor }{
		"q, k and v are [2 3 4], [2 3 5] and [2 3 4]": {k: ones(2, 3, 5), v: x},
		"q, k and v are [2 3 4], [2 3 4] and []":      {k: x, v: ones()},
		"the mask is [4]":                             {k: x, v: x, mask: ones(4)},
		"at least one key":                            {k: ones(2, 0, 4), v: ones(2, 0, 4)},
	} {
		devicetest.Refused(t, nn.Attention(x, in.k, in.v, nn.AttentionOptions{Mask: in.mask}), axle.ErrShape, "nn.Attention at sequence_test.go", says)
	}
}

func TestRecurrentLayers(t *testing.T) {
	const steps, batch, in, hidden = 4, 2, 3, 5
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	layer := func(gates int, apply func(x, h, c *axle.Tensor, cell nn.Cell) []*axle.Tensor, unit func(x, h []float64, oldH, oldC float64) (float64, float64)) trial {
		n := gates * hidden
		return trial{
			[][]int{{steps, batch, in}, {batch, hidden}, {batch, hidden}, {in, n}, {hidden, n}, {n}, {n}},
			func(v ...*axle.Tensor) *axle.Tensor {
				out := apply(v[0].Mul(0.125), v[1], v[2], nn.Cell{Input: v[3], Hidden: v[4].Mul(0.125), InputBias: v[5], HiddenBias: v[6]})
				for i := range out {
					out[i] = out[i].Reshape(-1)
				}
				return axle.Concat(0, out...)
			},
			func(v [][]float64) (y []float64) {
				h, c := slices.Clone(v[1]), slices.Clone(v[2])
				for step := range steps {
					old := slices.Clone(h)
					for i, at := range places(batch, hidden) {
						fromX, fromH := make([]float64, gates), make([]float64, gates)
						for g := range gates {
							column := g*hidden + at[1]
							fromX[g], fromH[g] = v[5][column], v[6][column]
							for k := range in {
								fromX[g] += v[0][(step*batch+at[0])*in+k] * v[3][k*n+column] / 8
							}
							for k := range hidden {
								fromH[g] += old[at[0]*hidden+k] * v[4][k*n+column] / 8
							}
						}
						h[i], c[i] = unit(fromX, fromH, h[i], c[i])
					}
					y = append(y, h...)
				}
				if gates == 4 {
					return slices.Concat(y, h, c)
				}
				return append(y, h...)
			},
		}
	}
	list := func(ts ...*axle.Tensor) []*axle.Tensor { return ts }
	checkAll(t, map[string]trial{
		"RNN": layer(1, func(x, h, _ *axle.Tensor, cell nn.Cell) []*axle.Tensor { return list(nn.RNN(x, h, cell)) },
			func(x, h []float64, _, _ float64) (float64, float64) { return math.Tanh(x[0] + h[0]), 0 }),
		"GRU": layer(3, func(x, h, _ *axle.Tensor, cell nn.Cell) []*axle.Tensor { return list(nn.GRU(x, h, cell)) },
			func(x, h []float64, old, _ float64) (float64, float64) {
				z := sigmoid(x[1] + h[1])
				return (1-z)*math.Tanh(x[2]+sigmoid(x[0]+h[0])*h[2]) + z*old, 0
			}),
		"LSTM": layer(4, func(x, h, c *axle.Tensor, cell nn.Cell) []*axle.Tensor { return list(nn.LSTM(x, h, c, cell)) },
			func(x, h []float64, _, c float64) (float64, float64) {
				c = sigmoid(x[1]+h[1])*c + sigmoid(x[0]+h[0])*math.Tanh(x[2]+h[2])
				return sigmoid(x[3]+h[3]) * math.Tanh(c), c
			}),
	}, "LSTM")
}
