package onnx

import "github.com/axle/axle"

func init() {
	register("MatMul", func(c *call) *tensor { return c.in(0).MatMul(c.in(1)) })
	register("Gemm", gemmOp)
	register("Det", func(c *call) *tensor { return inFloats(c.in(0), c.determinant) })
}

func gemmOp(c *call) *tensor {
	a, b := c.in(0), c.in(1)
	c.require(b.Rank() == 2, "shape %v is not a matrix", b.Shape())
	if c.flag("transA") && a.Rank() > 1 {
		a = moveAxis(a, a.Rank()-1, a.Rank()-2)
	}
	if c.flag("transB") {
		b = b.Transpose()
	}
	scaled := func(x *tensor, by string) *tensor {
		if factor := c.floatAttr(by, 1); factor != 1 {
			return x.Mul(factor)
		}
		return x
	}
	y := scaled(a.MatMul(b), "alpha")
	if c.has(2) && c.floatAttr("beta", 1) != 0 {
		y = y.Add(scaled(c.in(2), "beta"))
	}
	return y
}

// determinant eliminates a column in each step, after moving the row with its largest element to the diagonal.
func (c *call) determinant(x *tensor) *tensor {
	rank, n := x.Rank(), x.Dim(-1)
	c.require(rank >= 2 && x.Dim(-2) == n, "shape %v is not of square matrices", x.Shape())
	batch := x.Shape()[:rank-2]
	x = x.Reshape(sizeOf(batch), n, n)
	if n == 0 {
		return c.full(x.DType(), 1, batch...)
	}
	row := c.positions(n, 1, 3)
	final, _ := axle.ScanRows([]*tensor{c.positions(n, 0, 1)}, func(carry, step []*tensor) (next, out []*tensor) {
		a, k := carry[0], step[0]
		best := axle.Where(row.GreaterEqual(k), a.SliceAt(2, k, 1).Abs(), -1).ArgMax(1).Unsqueeze(1)
		a = a.TakeAlong(axle.Where(row.Equal(k), best, axle.Where(row.Equal(best), k, row)), 1)
		top := a.SliceAt(1, k, 1)
		pivot := top.SliceAt(2, k, 1)
		a = a.Sub(a.SliceAt(2, k, 1).Div(axle.Where(pivot.Equal(0), 1, pivot)).Mul(top))
		return []*tensor{a, carry[1].Mul(axle.Where(best.Equal(k), pivot, pivot.Neg()))}, nil
	}, x, c.full(x.DType(), 1, x.Dim(0), 1, 1))
	return final[1].Reshape(batch...)
}
