package compile_test

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// known is a node and its elements, as plain loops give them.
type known struct {
	*graph.Node
	values []float64
}

func tabulated(n *graph.Node, at func(i int) float64) known {
	k := known{n, make([]float64, n.Size())}
	for i := range k.values {
		k.values[i] = at(i)
	}
	return k
}

// along makes n, whose axes around the given one are x's, from each of x's rows and a place in its own.
func (x known) along(axis int, n *graph.Node, f func(row []float64, place int) float64) known {
	outer, length, inner := graph.Around(x.Shape, axis)
	k, row, places := known{n, make([]float64, n.Size())}, make([]float64, length), n.Size()/(outer*inner)
	for r := range outer * inner {
		for i := range row {
			row[i] = x.values[(r/inner*length+i)*inner+r%inner]
		}
		for i := range places {
			k.values[(r/inner*places+i)*inner+r%inner] = f(row, i)
		}
	}
	return k
}

func (x known) reshape(shape ...int) known { return known{x.Reshape(shape...), x.values} }

func (x known) transpose(axes ...int) known {
	n := x.Transpose(axes...)
	return tabulated(n, func(i int) float64 {
		at := 0
		for to, from := range slices.Backward(axes) {
			at, i = at+i%n.Shape[to]*graph.Size(x.Shape[from+1:]), i/n.Shape[to]
		}
		return x.values[at]
	})
}

func (x known) zip(op graph.Op, y known, f func(a, b float64) float64) known {
	return tabulated(x.Apply(op, y.Node), func(i int) float64 { return f(x.values[i], y.values[i]) })
}

func (x known) minus(y known) known {
	return x.zip(graph.Sub, y, func(a, b float64) float64 { return a - b })
}

func (x known) spread(axis, length int) known {
	return x.along(axis, x.BroadcastTo(graph.WithDim(x.Shape, axis, length)...), func(row []float64, _ int) float64 { return row[0] })
}

func (x known) reduce(op graph.Op, axis int) known {
	return x.along(axis, x.Reduce(op, axis), func(row []float64, _ int) (sum float64) {
		if op == graph.Max {
			return slices.Max(row)
		}
		for _, v := range row {
			sum += v
		}
		return sum
	})
}

// small keeps x within 3 of zero, so that every sum of its products is exact in any order.
func (x known) small() known {
	if slices.Max(x.values) <= 3 && slices.Min(x.values) >= -3 {
		return x
	}
	n := x.Cast(dtype.Int32)
	return tabulated(n.Apply(graph.And, n.Integer(3)).Cast(x.DType), func(i int) float64 { return float64(int(x.values[i]) & 3) })
}

func (x known) softmax(axis int) known {
	below := x.minus(x.reduce(graph.Max, axis).spread(axis, x.Shape[axis]))
	powers := tabulated(below.Apply(graph.Exp), func(i int) float64 { return math.Exp(below.values[i]) })
	return powers.zip(graph.Div, powers.reduce(graph.Sum, axis).spread(axis, x.Shape[axis]), func(a, b float64) float64 { return a / b })
}

// model is a random graph of whole numbers, whose tensors have three axes.
type model struct {
	*rand.Rand
	dtype   dtype.T
	most    int // elements
	params  []known
	outputs []known
}

func (m *model) pick(from ...int) int { return from[m.IntN(len(from))] }

// side is a length at or beside one where some schedule changes.
func (m *model) side(most int) int {
	for {
		if n := m.pick(1, 1, 2, 3, 4, 8, 9, 16, 31, 32, 33, 64, 101, 128, 257, 520, 1025, 4100, 9001, 33000); n <= max(most, 1) {
			return n
		}
	}
}

func (m *model) param(shape ...int) known {
	x := tabulated(graph.NewParam(len(m.params), m.storage(), shape), func(int) float64 { return float64(m.IntN(7) - 3) })
	m.params = append(m.params, x)
	return known{x.Cast(m.dtype), x.values}
}

// storage is a dtype that holds small numbers.
func (m *model) storage() dtype.T {
	return []dtype.T{m.dtype, m.dtype, m.dtype, dtype.Int8, dtype.Int8, dtype.Float16, dtype.BFloat16}[m.IntN(7)]
}

func randomModel(r *rand.Rand, most int) *model {
	m := &model{Rand: r, dtype: []dtype.T{dtype.Float32, dtype.Float32, dtype.Float64, dtype.Int32}[r.IntN(4)], most: most}
	shape := []int{1, 1, 1}
	for _, axis := range r.Perm(3) {
		shape[axis] = m.side(m.most / graph.Size(shape))
	}
	x := m.param(shape...)
	for range r.IntN(5) {
		if x = m.step(x); r.IntN(6) == 0 {
			m.outputs = append(m.outputs, x)
		}
	}
	if m.dtype.IsFloat() && r.IntN(3) == 0 {
		x = x.small().softmax(m.pick(0, 1, 2, 2))
	} else if dt := m.storage(); dt != m.dtype {
		x = x.small()
		x.Node = x.Cast(dt)
	}
	m.outputs = append(m.outputs, x)
	return m
}

func (m *model) step(x known) known {
	axis := m.IntN(3)
	length := x.Shape[axis]
	switch m.IntN(11) {
	case 0:
		return x.transpose(m.Perm(3)...)
	case 1:
		return x.minus(m.param(x.Shape...))
	case 2:
		return x.minus(m.param(graph.WithDim(x.Shape, axis, 1)...).spread(axis, length))
	case 3:
		return x.small().reduce(graph.Sum, axis)
	case 4:
		return x.minus(x.small().reduce([]graph.Op{graph.Sum, graph.Max}[m.IntN(2)], axis).spread(axis, length))
	case 5:
		x = x.small()
		return x.along(axis, x.CumSum(axis, false), runningSums())
	case 6:
		return m.pad(x, axis)
	case 7:
		start := m.IntN(length)
		return x.along(axis, x.Slice(axis, start, start+1+m.IntN(length-start)), func(row []float64, i int) float64 { return row[start+i] })
	case 8:
		return m.times(x, m.pick(1, x.Shape[0]))
	case 9:
		return m.times(m.windows(x), 1)
	}
	return m.windows(x).reduce(graph.Max, 2)
}

func runningSums() func(row []float64, i int) float64 {
	sum := 0.0
	return func(row []float64, i int) float64 {
		if sum += row[i]; i == 0 {
			sum = row[0]
		}
		return sum
	}
}

func (m *model) pad(x known, axis int) known {
	before, after, border := m.pick(0, 1, 4), m.pick(0, 1, 4), float64(m.pick(0, 0, 2))
	if x.Size()/x.Shape[axis]*(before+after) > m.most {
		return x
	}
	return x.along(axis, x.Pad(axis, before, after, m.dtype.FromFloat(border)), func(row []float64, i int) float64 {
		if i < before || i >= before+len(row) {
			return border
		}
		return row[i-before]
	})
}

// windows puts some neighbours along the middle axis side by side, as a convolution does.
func (m *model) windows(x known) known {
	if x.Size() > m.most {
		return x
	}
	x = m.pad(x.small(), 1)
	size, step := min(3, x.Shape[1]), m.pick(1, 2)
	count := (x.Shape[1]-size)/step + 1
	x = x.along(1, x.Windows(1, 0, count, step, size, 1), func(row []float64, i int) float64 { return row[i/size*step+i%size] })
	return x.reshape(x.Shape[0], count, size*x.Shape[3])
}

// times multiplies x by new weights: one matrix, or one for each batch.
func (m *model) times(x known, matrices int) known {
	batch, rows, k := x.Shape[0], x.Shape[1], x.Shape[2]
	columns := m.side(min(m.most/(batch*max(rows, k)), 32*m.most/x.Size()))
	var w known
	if x = x.small(); m.IntN(2) == 0 {
		w = m.param(matrices, columns, k).transpose(0, 2, 1)
	} else {
		w = m.param(matrices, k, columns)
	}
	if matrices < batch {
		w = w.spread(0, batch)
	}
	return tabulated(x.MatMul(w.Node), func(at int) (sum float64) {
		for i, v := range x.values[at/columns*k:][:k] {
			sum += v * w.values[(at/columns/rows*k+i)*columns+at%columns]
		}
		return sum
	})
}

// graph makes a random number of the last params constant.
func (m *model) graph() *graph.Graph {
	nodes := func(all []known) (nodes []*graph.Node) {
		for _, k := range all {
			nodes = append(nodes, k.Node)
		}
		return nodes
	}
	g := graph.New(nodes(m.params), nodes(m.outputs))
	g.ConstParams = m.IntN(len(m.params))
	g, _ = g.Lower()
	return g
}
