package reference

import "math"

// element is every value that a right answer may have at one position.
// A float lies in [lo, hi], and both are NaN if it must be one. An integer or bool is n.
type element struct {
	lo, hi float64
	n      int64
}

// unknown stands for any value of any type, as after comparing floats that rounding could put in either order.
var unknown = element{lo: math.Inf(-1), hi: math.Inf(1)}

// eitherZero is a zero whose sign depends on the order or the simplification of operations.
var eitherZero = element{lo: math.Copysign(0, -1)}

func point(v float64) element { return element{lo: v, hi: v} }

func truth(b bool) element {
	if b {
		return element{n: 1}
	}
	return element{}
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

func (e element) isUnknown() bool { return e == unknown }
func (e element) isNaN() bool     { return math.IsNaN(e.lo) }
func (e element) exact() bool     { return e.lo == e.hi || e.isNaN() }
func (e element) holdsZero() bool { return e.lo <= 0 && e.hi >= 0 }

func (e element) magnitude() float64 { return max(math.Abs(e.lo), math.Abs(e.hi)) }

// join is the smallest interval that holds both.
func (e element) join(o element) element {
	if e.isNaN() != o.isNaN() {
		return unknown
	}
	return element{lo: min(e.lo, o.lo), hi: max(e.hi, o.hi)}
}

// eitherSign lets a zero in e have either sign.
func eitherSign(e element) element {
	if e.holdsZero() {
		return e.join(eitherZero)
	}
	return e
}

// through applies a monotonic function.
func (e element) through(f func(float64) float64) element {
	return point(f(e.lo)).join(point(f(e.hi)))
}

// corners applies a function that is monotonic in each argument.
func corners(a, b element, f func(x, y float64) element) element {
	return f(a.lo, b.lo).join(f(a.hi, b.hi)).join(f(a.lo, b.hi).join(f(a.hi, b.lo)))
}

// around holds the real number v+rest, where rest is less than an ulp of v.
func around(v, rest float64) element {
	if rest == 0 || !finite(rest) {
		return point(v)
	}
	return point(v).join(point(math.Nextafter(v, math.Copysign(math.Inf(1), rest))))
}

func exactSum(x, y float64) element {
	s := x + y
	part := s - x
	return around(s, (x-(s-part))+(y-part))
}

func exactProduct(x, y float64) element {
	p := float64(x * y)
	return around(p, math.FMA(x, y, -p))
}

// grown moves each finite end outward by margin of it.
func (e element) grown(margin func(end float64) float64) element {
	if finite(e.lo) {
		e.lo -= margin(e.lo)
	}
	if finite(e.hi) {
		e.hi += margin(e.hi)
	}
	return e
}

// Machine is the freedom that a device's arithmetic has.
type Machine struct {
	Flushes bool // subnormals of float32 and wider exponents may become zero

	ScattersInOrder bool // ScatterAdd adds in the order of its indices, and not in any

	// Loose holds the error bounds, by method name, that are wider than 4 ulp.
	Loose map[string]Bound
}

// Bound is an error of Ulps ulps of the result, or of Floor if the result is smaller than that.
type Bound struct{ Ulps, Floor float64 }

// flushed allows for a subnormal being taken as zero, even one that would round up to a normal number.
func (m *Machine) flushed(t DType, e element) element {
	if !m.Flushes || !t.isFloat() || e.isNaN() {
		return e
	}
	tiny := t.wide().SmallestNormal()
	if e.lo > 0 && e.lo <= tiny || e.hi < 0 && e.hi >= -tiny {
		return e.join(eitherZero)
	}
	return e
}

// rounded adds the roundings of a real result to type t. The real result stays inside,
// because a fused multiply-add hands it to the next operation.
func (m *Machine) rounded(t DType, e element) element {
	if e.isUnknown() || e.isNaN() {
		return e
	}
	e = m.flushed(t, e.join(e.through(t.wide().round)))
	return eitherSign(e.join(e.through(t.round)))
}

// approximate is rounded for a function that is not correctly rounded.
// own is the error of the float64 function that gave e.
func (m *Machine) approximate(t DType, e element, device, own Bound) element {
	return m.rounded(t, e.grown(func(v float64) float64 {
		v = math.Abs(v)
		return device.Ulps*t.wide().ulp(max(v, device.Floor)) + own.Ulps*f64.ulp(max(v, own.Floor))
	}))
}

// bound is the error allowed in the named function.
func (m *Machine) bound(name string) Bound {
	if b, ok := m.Loose[name]; ok {
		return b
	}
	switch name {
	case "Div":
		return Bound{Ulps: 2.5} // what Vulkan asks of a driver
	case "Lgamma":
		return Bound{Ulps: 4, Floor: 1} // it has zeros, near which the error is absolute
	}
	return Bound{Ulps: 4}
}
