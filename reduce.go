package axle

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// reduce applies f, which leaves the sorted axes with size 1, and then drops them. No axes are all.
func (t *Tensor) reduce(op string, takes family, axes []int, f func(x *node, axes []int) (*node, error)) *Tensor {
	return t.apply(op, func(x *node) (*node, error) {
		if err := takes.check(x.DType); err != nil {
			return nil, err
		}
		over, err := normalAxes(axes, len(x.Shape))
		if err != nil {
			return nil, err
		}
		slices.Sort(over)
		if len(over) == 0 {
			over = graph.AllAxes(len(x.Shape))
		}
		var shape []int
		for axis, size := range x.Shape {
			if !slices.Contains(over, axis) {
				shape = append(shape, size)
			}
		}
		y, err := f(x, over)
		if err != nil {
			return nil, err
		}
		return y.Reshape(shape...), nil
	})
}

func (t *Tensor) plainReduce(name string, takes family, op graph.Op, axes []int) *Tensor {
	return t.reduce(name, takes, axes, func(x *node, axes []int) (*node, error) {
		if (op == graph.Max || op == graph.Min) && countAlong(x, axes) == 0 {
			return nil, errNoElements
		}
		return x.Reduce(op, axes...), nil
	})
}

var errNoElements = shapeError("an axis of size 0 has no greatest or least element")

func countAlong(x *node, axes []int) int {
	count := 1
	for _, axis := range axes {
		count *= x.Shape[axis]
	}
	return count
}

// statistic is reduce for a formula, which f computes in at least float32.
func (t *Tensor) statistic(op string, axes []int, f func(x *node, axes []int) *node) *Tensor {
	return t.reduce(op, floats, axes, func(x *node, axes []int) (*node, error) {
		return x.Compose(op, axes, x.DType, x.Reduce(graph.Sum, axes...).Shape, func(x *node) *node { return f(x.Widen(), axes).Cast(x.DType) }), nil
	})
}

// Sum adds up the given axes, or all if none are given. The dtype stays, so integers wrap.
func (t *Tensor) Sum(axes ...int) *Tensor { return t.plainReduce("Sum", numbers, graph.Sum, axes) }

// Prod multiplies over the given axes, or all.
func (t *Tensor) Prod(axes ...int) *Tensor { return t.plainReduce("Prod", numbers, graph.Prod, axes) }

// Max returns the greatest element over the given axes, or all. A NaN wins. For Bool it is "any".
func (t *Tensor) Max(axes ...int) *Tensor { return t.plainReduce("Max", anyType, graph.Max, axes) }

// Min returns the least element over the given axes, or all. A NaN wins. For Bool it is "all".
func (t *Tensor) Min(axes ...int) *Tensor { return t.plainReduce("Min", anyType, graph.Min, axes) }

// Mean averages floats over the given axes, or all.
func (t *Tensor) Mean(axes ...int) *Tensor { return t.statistic("Mean", axes, mean) }

func mean(x *node, axes []int) *node {
	sum := x.Reduce(graph.Sum, axes...)
	return sum.Div(sum.Integer(countAlong(x, axes)))
}

// Var returns the population variance over the given axes, or all: it divides by the count n, not by n-1.
func (t *Tensor) Var(axes ...int) *Tensor { return t.statistic("Var", axes, variance) }

// Std returns the square root of [Tensor.Var]. Where that is zero, so is the gradient.
func (t *Tensor) Std(axes ...int) *Tensor {
	return t.statistic("Std", axes, func(x *node, axes []int) *node {
		v := variance(x, axes)
		return equals(v, 0).Select(v.Number(0), v).Apply(graph.Sqrt)
	})
}

// variance takes two passes, since the mean of the squares would cancel.
func variance(x *node, axes []int) *node {
	deviation := x.Sub(mean(x, axes).BroadcastTo(x.Shape...))
	return mean(deviation.Mul(deviation), axes)
}

// LogSumExp returns log(sum(exp(t))) over the given axes, or all, without overflowing.
func (t *Tensor) LogSumExp(axes ...int) *Tensor {
	return t.statistic("LogSumExp", axes, func(x *node, axes []int) *node {
		rowMax := x.Reduce(graph.Max, axes...).Apply(graph.StopGrad)
		// An infinite peak is the result. Its row's terms are replaced, or they would make the result or its gradient NaN.
		infinite := rowMax.Apply(graph.Abs).Apply(graph.Equal, rowMax.Number(math.Inf(1))).BroadcastTo(x.Shape...)
		sum := infinite.Select(x.Number(0), x.Sub(rowMax.BroadcastTo(x.Shape...))).Apply(graph.Exp).Reduce(graph.Sum, axes...)
		return sum.Apply(graph.Log).Add(rowMax)
	})
}

// ArgMax returns the Int64 place of the first greatest element along axis. A NaN is the greatest.
func (t *Tensor) ArgMax(axis int) *Tensor { return t.argExtreme("ArgMax", graph.Max, axis) }

// ArgMin returns the Int64 place of the first least element along axis. A NaN is the least.
func (t *Tensor) ArgMin(axis int) *Tensor { return t.argExtreme("ArgMin", graph.Min, axis) }

func (t *Tensor) argExtreme(name string, op graph.Op, axis int) *Tensor {
	return t.reduce(name, anyType, []int{axis}, func(x *node, axes []int) (*node, error) {
		outer, n, inner := graph.Around(x.Shape, axes[0])
		if n == 0 {
			return nil, errNoElements
		}
		return x.Compose(name, axes, dtype.Int64, []int{outer, 1, inner}, func(x *node) *node { return placeOfExtreme(op, x.Fold(axes[0])) }), nil
	})
}

// placeOfExtreme finds the first greatest or least element along the middle axis of [O N I].
func placeOfExtreme(op graph.Op, x *node) *node {
	n := x.Shape[1]
	places := graph.Range(graph.IndexType(n), n).Reshape(n, 1).BroadcastTo(x.Shape...)
	placesOf := func(extreme *node) *node {
		return x.Apply(graph.Equal, extreme.BroadcastTo(x.Shape...)).Select(places, graph.Splat(places.DType, places.DType.Highest(), x.Shape))
	}
	if !x.DType.IsFloat() {
		return placesOf(x.Reduce(op, 1)).Reduce(graph.Min, 1).Cast(dtype.Int64)
	}
	if op == graph.Min {
		x = x.Apply(graph.Neg)
	}
	// A NaN's place is given the sign bit, which puts it first. So the maximum may pass over NaNs, which is quicker.
	sign := graph.Splat(places.DType, places.DType.Lowest(), x.Shape)
	first := isNaN(x).Select(places.Apply(graph.Or, sign), placesOf(x.MaxSkippingNaN(1))).Reduce(graph.Min, 1)
	return first.Apply(graph.And, graph.Splat(first.DType, first.DType.Highest(), first.Shape)).Cast(dtype.Int64)
}

// along applies f, which keeps the shape, to one axis.
func (t *Tensor) along(op string, takes family, axis int, f func(x *node, axis int) *node) *Tensor {
	return t.onAxis(op, axis, func(x *node, axis int) (*node, error) {
		if err := takes.check(x.DType); err != nil {
			return nil, err
		}
		return x.Compose(op, []int{axis}, x.DType, x.Shape, func(x *node) *node { return f(x, axis) }), nil
	})
}

// CumSum returns the running sums along axis, each with its own element included.
func (t *Tensor) CumSum(axis int) *Tensor {
	return t.along("CumSum", numbers, axis, func(x *node, axis int) *node { return x.CumSum(axis, false) })
}

// CumProd returns the running products along axis. It may multiply in a tree, and not from left to right.
func (t *Tensor) CumProd(axis int) *Tensor { return t.cumulate("CumProd", numbers, graph.Prod, axis) }

// CumMax returns the running maxima along axis. From a NaN on, they are NaN.
func (t *Tensor) CumMax(axis int) *Tensor { return t.cumulate("CumMax", anyType, graph.Max, axis) }

func (t *Tensor) cumulate(op string, takes family, by graph.Op, axis int) *Tensor {
	return t.along(op, takes, axis, func(x *node, axis int) *node { return x.Widen().Cumulate(by, axis, false).Cast(x.DType) })
}

// LogCumSumExp returns log(cumsum(exp(t))) along axis, without overflowing.
func (t *Tensor) LogCumSumExp(axis int) *Tensor {
	return t.along("LogCumSumExp", floats, axis, func(x *node, axis int) *node {
		return x.Widen().Fold(axis).ScanByTree(logAddExp).Reshape(x.Shape...).Cast(x.DType)
	})
}

// minusRowMax subtracts each row's greatest element, in at least 32 bits, so that its exponential cannot overflow.
// A NaN may stay in its own place, so the caller must spread it by the row's sum.
func minusRowMax(x *node, axis int) *node {
	x = x.Widen()
	return x.Sub(x.MaxSkippingNaN(axis).Apply(graph.StopGrad).BroadcastTo(x.Shape...))
}

// Softmax returns exp(t), scaled to sum to 1 along axis.
func (t *Tensor) Softmax(axis int) *Tensor {
	return t.along("Softmax", floats, axis, func(x *node, axis int) *node {
		e := minusRowMax(x, axis).Apply(graph.Exp)
		sum := e.Reduce(graph.Sum, axis)
		return e.Mul(sum.Number(1).Div(sum).BroadcastTo(x.Shape...)).Cast(x.DType)
	})
}

// LogSoftmax returns the logarithm of Softmax, also where that would underflow.
func (t *Tensor) LogSoftmax(axis int) *Tensor {
	return t.along("LogSoftmax", floats, axis, func(x *node, axis int) *node {
		low := minusRowMax(x, axis)
		return low.Sub(low.Apply(graph.Exp).Reduce(graph.Sum, axis).Apply(graph.Log).BroadcastTo(x.Shape...)).Cast(x.DType)
	})
}
