package reference

import (
	"math"
	"testing"
)

// The suite is only as strict as the reference, so each case has a right answer and the nearest wrong one.
func TestCheckAcceptsOnlyRightAnswers(t *testing.T) {
	m, ordered := new(Machine), &Machine{ScattersInOrder: true}
	of := func(t DType, values ...any) *Array {
		return m.Generate(t, []int{len(values)}, func(i int) any { return values[i] })
	}
	inf, i8 := math.Inf(1), Named("int8")
	for name, c := range map[string]struct {
		want         *Array
		right, wrong any
	}{
		"one rounding":      {of(f32, 1).Add(0x1.8p-24), 1 + 0x1p-23, 1},
		"a tie":             {of(f16, 2048).Add(1), 2048, 2050},
		"overflow":          {of(f16, 65504).Add(16), inf, 65504},
		"a fused product":   {of(f32, 1+0x1p-12).Square().Sub(1 + 0x1p-11), 0x1p-24, 0x1p-23},
		"a rounded product": {of(f32, 1+0x1p-12).Square().Sub(1 + 0x1p-11), 0, -0x1p-40},
		"four ulp":          {of(f32, 0).Exp(), 1 + 4*0x1p-23, 1 + 5*0x1p-23},
		"float64":           {of(f64, 1).Exp(), math.E, math.E + 1e-14},
		"NaN":               {of(f32, 1, math.NaN()).Max(), math.NaN(), 1},
		"not NaN":           {of(f32, inf, 1).Sum(), inf, math.NaN()},
		"an exact sum":      {m.Full(f32, 3, 1<<16).Sum(), 3 << 16, 3<<16 + 0x1p-6},
		"either order":      {of(f32, 1, 0x1p-24, 0x1p-24).Sum(), 1, 1 + 0x1p-20},
		"a scatter":         {of(f32, 1).ScatterAdd(of(i64, 0, 0, 0), of(f32, 0x1p24, 1, -0x1p24), 0), 2, 20},
		"one in order":      {ordered.Full(f32, 1, 1).ScatterAdd(of(i64, 0, 0), of(f32, -1, 0x1p-30), 0), 0x1p-30, 0},
		"an exact product":  {of(f32, 1, 2).MatMul(of(f32, 3, 4)), 11, 11 + 0x1p-20},
		"a subnormal":       {of(f32, 0x1p-126).Mul(0.5), 0x1p-127, 0},
		"floored division":  {of(i8, -7).Div(2), -4, -3},
		"wrapping":          {of(i8, 100).Add(100), -56, 127},
		"saturation":        {of(f32, 300).Cast(i8), 127, 44},
		"one conversion":    {of(i64, 1<<60+1<<36+1).Cast(f32), 1<<60 + 1<<37, 1 << 60},
		"the first maximum": {of(i8, 1, 5, 5).ArgMax(0), 1, 2},
		"a transpose":       {m.Arange(i8, 6).Reshape(2, 3).Transpose().Reshape(6).Slice(0, 1, 2), 3, 1},
	} {
		if c.want.Check(of(c.want.dtype, c.right).Bytes()) != nil {
			t.Errorf("%s: %v is refused, for %s", name, c.right, c.want.Format(0))
		}
		if c.want.Check(of(c.want.dtype, c.wrong).Bytes()) == nil {
			t.Errorf("%s: %v is accepted, for %s", name, c.wrong, c.want.Format(0))
		}
	}
}

func TestUndecidedComparisonsAreVague(t *testing.T) {
	x := new(Machine).Full(f32, 2).Sqrt().Square()
	if x.Less(2).Vague() != 1 || x.Less(2.001).Vague() != 0 {
		t.Errorf("sqrt(2)^2 < 2 is %s, and < 2.001 is %s", x.Less(2).Format(0), x.Less(2.001).Format(0))
	}
}
