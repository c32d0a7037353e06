package dist

import (
	"cmp"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/support"
)

// Distribution is one distribution or, with tensors for parameters, one for each of their elements.
// Making it computes nothing. It does not own its parameters, which must stay open while it is used.
type Distribution struct {
	name     string
	params   []parameter
	discrete bool
	axes     int // of one value: 1 if it is a vector, 2 if a matrix

	// These compute in float64 if the device has it: with a large shape, one float32 rounding is much of a standard deviation.
	wideTails bool // the tails and the draws
	wideAll   bool // also the density, which uses such tails

	check   func(c *call, p []term)      // of the parameters together; may be nil
	tails   func(x term, p []term) tails // nil: it has no distribution function
	labels  func(p []term) int           // how many categories it has; nil if its values are not categories
	logProb func(x term, p []term) term
	sample  func(s *sampler, p []term) term
}

// LogProb returns the log density, or log probability, of each element of x; for a distribution of vectors,
// of each vector along its last axis; for one of matrices, of each matrix in its last two.
//
// The float tensors among x and the parameters must have one dtype, which is the result's. Integers and
// Bools are converted to it. With no float tensor, it is Float64.
func (d Distribution) LogProb(x *axle.Tensor) *axle.Tensor {
	return d.evaluate("LogProb", x, d.wideAll, func(x term, p []term) term {
		logp := d.shielded(x.abs().less(infinity).not(), x, p, func(x term) term { return d.logProb(x, p) })
		return d.watched(d.name, x, p, logp)
	})
}

// LogCDF returns the log probability of being at most each element of x. It stays accurate where that probability
// would round to 0 or 1. Dtypes are as in LogProb. Distributions of vectors or matrices give
// axle.ErrUnsupported.
func (d Distribution) LogCDF(x *axle.Tensor) *axle.Tensor {
	return d.tail("LogCDF", x, func(t tails) term { return t.lower })
}

// LogCCDF is like LogCDF, for the probability of being above x: the log survival function.
func (d Distribution) LogCCDF(x *axle.Tensor) *axle.Tensor {
	return d.tail("LogCCDF", x, func(t tails) term { return t.upper })
}

func (d Distribution) tail(method string, x *axle.Tensor, side func(tails) term) *axle.Tensor {
	if d.tails == nil {
		return d.evaluate(method, x, false, nil)
	}
	return d.evaluate(method, x, d.wideTails, func(x term, p []term) term {
		logp := d.shielded(x.equal(x).not(), x, p, func(x term) term { return side(d.tails(x, p)) })
		return d.watched(d.name+"."+method, x, p, logp)
	})
}

// watched shows logp to a sampler that is looking for the reason why it cannot start.
func (d Distribution) watched(name string, x term, p []term, logp term) term {
	density := support.Density{Name: name, LogP: logp.t, Parameters: func() (all []support.Parameter) {
		for i, own := range d.params {
			if t, ok := own.value.(*axle.Tensor); ok && own.axes == 0 {
				valid := p[i].equal(p[i]) // guard has made NaN of the others
				if !own.infinite {
					valid = p[i].abs().less(infinity)
				}
				all = append(all, support.Parameter{Name: own.name, Must: own.text, Value: t, Invalid: valid.not().t})
			}
		}
		return all
	}}
	if d.axes == 0 {
		density.X = x.t
	}
	if d.labels != nil {
		density.Labels = d.labels(p)
	}
	return tensor(support.Watch(density))
}

// shielded is f(x). Where odd holds, x is NaN, which gives NaN, or infinite, which gives -Inf. If the parameters may be
// differentiated, f gets a harmless value there, so that a model can discard such an element with a Where.
func (d Distribution) shielded(odd test, x term, p []term, f func(x term) term) term {
	if d.axes > 0 || !slices.ContainsFunc(p[:len(p)-1], func(v term) bool { return v.t != nil && composite.Traced(v.t) }) {
		return f(x)
	}
	odd = odd.settled()
	return odd.pick(never.like(x.fixed()), f(odd.pick(half, x)))
}

func (d Distribution) evaluate(method string, x *axle.Tensor, wide bool, f func(x term, p []term) term) *axle.Tensor {
	c := d.begin(method, slices.Concat(d.params, []parameter{{"the value", x, extended, d.axes}}))
	c.Require(f != nil, axle.ErrUnsupported, "it has no distribution function")
	if !c.ok() {
		return c.End(nil)
	}
	dt := cmp.Or(c.dtype, axle.Float64)
	working := widen(dt)
	if wide && dt != axle.Float64 {
		working = widest(x.Device())
	}
	p := c.terms(x.Device(), working)
	return c.End(f(p[len(p)-1], p).t.Cast(dt))
}

// Sample returns independent draws, which the key determines. The parameters must broadcast to the shape;
// with none given, it is theirs. A distribution of vectors adds its own axis after it.
// For LKJCholesky, the shape ends with the two axes of the matrix.
// A discrete distribution can also give integers or Bools.
//
// axle.Grad differentiates continuous draws in the parameters. A second derivative is an error for Truncated,
// the shape parameters of Gamma, InverseGamma, Beta and Dirichlet, StudentT's nu and LKJCholesky's eta.
func (d Distribution) Sample(key *axle.Tensor, dt axle.DType, shape ...int) *axle.Tensor {
	c := d.begin("Sample", d.params, &key)
	length := 0
	if n := len(shape); d.axes == 2 && c.Require(n >= 2 && shape[n-1] == shape[n-2] && shape[n-1] > 0, axle.ErrShape,
		"the shape must end with the two axes of a square matrix that is not empty, but it is %v", shape) {
		shape, length = shape[:n-2], shape[n-1]
	}
	if len(shape) == 0 {
		shape = c.batch
	}
	whole, _ := ints.Broadcast(shape, c.batch)
	c.Require(slices.Equal(whole, shape), axle.ErrShape, "parameters of shape %v do not broadcast to %v", c.batch, shape)
	c.Require(dt.IsFloat() || d.discrete && (dt.IsInt() || dt == axle.Bool), axle.ErrDType, "%v cannot hold the draws", dt)
	if !c.ok() {
		return c.End(nil)
	}
	s := &sampler{op: c.Op, key: key, dtype: axle.Float32, shape: shape, length: length}
	// Large counts need more digits than their probabilities seem to.
	if dt == axle.Float64 || c.dtype == axle.Float64 || (d.discrete || d.wideTails) && widest(key.Device()) == axle.Float64 {
		s.dtype = axle.Float64
	}
	if probe := s.uniform().t; composite.Unusable(probe) != nil { // a loop would report a bad key or shape less plainly
		return c.End(probe)
	}
	p := c.terms(key.Device(), s.dtype)
	for i := range p {
		p[i] = s.onDevice(p[i])
	}
	x := d.sample(s, p).t
	if d.discrete {
		x = x.StopGrad()
	}
	return c.End(x.Cast(dt))
}

// widest is the most precise float of a device.
func widest(d *axle.Device) axle.DType {
	if slices.Contains(d.Info().DTypes, axle.Float64) {
		return axle.Float64
	}
	return axle.Float32
}

// widen keeps 16-bit floats from rounding at every step.
func widen(dt axle.DType) axle.DType {
	if dt == axle.Float64 {
		return dt
	}
	return axle.Float32
}

// call is a call of one of a Distribution's methods, with its arguments checked.
type call struct {
	*composite.Op
	params []parameter
	values []term
	dtype  axle.DType // of the float tensors, if there are any
	batch  []int      // the shape that all broadcast to, without their own axes
	length int        // of each of those own axes
}

func (d Distribution) begin(method string, params []parameter, others ...**axle.Tensor) *call {
	name := "dist." + cmp.Or(d.name, "Distribution") + "." + method
	c := &call{Op: composite.Begin(name, others...), params: params}
	c.Require(d.name != "", nil, "it is the zero Distribution; make one with a function such as Normal")
	for _, p := range params {
		if t, ok := p.value.(*axle.Tensor); ok {
			t = c.Use(t)
			c.admit(p, t)
			c.values = append(c.values, tensor(t))
			continue
		}
		n, ok := floatOf(p.value)
		c.Require(ok, axle.ErrDType, "%s is a *Tensor or a Go number, not %T", p.name, p.value)
		c.Require(p.has(n), nil, "%s is %v; it must be %s", p.name, p.value, p.text)
		c.values = append(c.values, number(n))
	}
	d.checkWith(c, c.values)
	return c
}

func (d Distribution) checkWith(c *call, p []term) {
	if d.check != nil && c.ok() {
		d.check(c, p)
	}
}

func (c *call) requireInterval(lo, hi term) {
	c.Require(lo.t != nil || hi.t != nil || lo.n < hi.n, nil, "the interval from %v to %v is empty", lo.n, hi.n)
}

func (c *call) ok() bool { return c.Require(true, nil, "") }

// admit checks a tensor against those before it.
func (c *call) admit(p parameter, t *axle.Tensor) {
	if dt := t.DType(); dt.IsFloat() {
		c.dtype = cmp.Or(c.dtype, dt)
		c.Require(dt == c.dtype, axle.ErrDType, "%s is %v, but a parameter is %v; Cast one", p.name, dt, c.dtype)
	}
	shape := t.Shape()
	if !c.Require(len(shape) >= p.axes, axle.ErrShape, "%s has shape %v; its rank must be at least %d", p.name, shape, p.axes) {
		return
	}
	batch := shape[:len(shape)-p.axes]
	for _, length := range shape[len(batch):] {
		c.Require(length > 0, axle.ErrShape, "%s has shape %v, so its vectors are empty", p.name, shape)
		if p.ownLength {
			continue
		}
		c.length = cmp.Or(c.length, length)
		c.Require(length == c.length, axle.ErrShape, "%s has shape %v, but the distribution has %d dimensions", p.name, shape, c.length)
	}
	whole, ok := ints.Broadcast(c.batch, batch)
	c.Require(ok, axle.ErrShape, "%s has shape %v, which does not broadcast with the parameters' %v", p.name, shape, c.batch)
	c.batch = whole
}

// terms returns the arguments in a dtype, with NaN for what they may not be.
func (c *call) terms(d *axle.Device, dt axle.DType) []term {
	for i, v := range c.values {
		if v.t != nil {
			c.values[i] = c.params[i].guard(tensor(v.t.Cast(dt)))
		} else if c.params[i].onDevice {
			c.values[i] = tensor(c.Own(axle.Full(d, dt, v.n)))
		}
	}
	return c.values
}
