package onnx

import "github.com/axle/axle"

// operator is how to compute one ONNX op, in all its versions.
type operator struct {
	run func(c *call) []*value

	// varies says that the results may differ between calls even if every input is a weight.
	varies bool
}

// operators is keyed by the op's name, after its domain and a dot unless that is the standard one.
var operators = make(map[string]*operator)

// register adds an op with one result.
func register(name string, f func(c *call) *axle.Tensor) {
	registerAll(name, func(c *call) []*axle.Tensor { return []*axle.Tensor{f(c)} })
}

// registerAll adds an op with several. It may leave out, or give as nil, those that call.wants does not ask for.
func registerAll(name string, f func(c *call) []*axle.Tensor) {
	registerValues(name, func(c *call) []*value {
		if fold := folders[name]; fold != nil && c.foldable() {
			if v := fold(c); v != nil {
				return []*value{v}
			}
		}
		return c.results(f(c))
	})
}

// registerValue adds an op whose result may be known on the host.
func registerValue(name string, f func(c *call) *value) {
	registerValues(name, func(c *call) []*value { return []*value{f(c)} })
}

func registerValues(name string, f func(c *call) []*value) {
	if operators[name] != nil {
		panic("onnx: " + name + " is registered twice")
	}
	operators[name] = &operator{run: f}
}

// products are the ops that [Options.Float16] applies to.
var products = map[string]bool{"MatMul": true, "Gemm": true, "Conv": true, "ConvTranspose": true, "Einsum": true}
