package nested

import (
	"slices"

	"github.com/axle/axle"
)

// run is block.reference in axle's ops.
func (b *block) run(seen, args []tensor) []tensor {
	values := slices.Concat(seen, args)
	for i := range b.statements {
		values = append(values, b.statements[i].run(values)...)
	}
	return valuesAt(values, b.results)
}

func (st *statement) run(seen []tensor) []tensor {
	args := valuesAt(seen, st.args)
	body := func(i int) axle.Func { return func(in ...tensor) []tensor { return st.bodies[i].run(seen, in) } }
	step := func(carry, row []tensor) (next, out []tensor) {
		all := body(0)(slices.Concat(carry, row)...)
		return all[:len(carry)], all[len(carry):]
	}
	switch st.form {
	case primitive:
		return []tensor{st.op.device(args)}
	case cond:
		return axle.Cond(args[0].Equal(0), body(0), body(1), args[1:]...)
	case while:
		last := axle.While(func(c []tensor) tensor { return c[0].Greater(0) }, func(c []tensor) []tensor {
			return append([]tensor{c[0].Sub(1)}, body(0)(c[1:]...)...)
		}, args...)[1:]
		for i, x := range last {
			last[i] = x.StopGrad() // there is no derivative through a While
		}
		return last
	case scan:
		last, stacked := axle.Scan(st.steps, func(carry []tensor) (next, out []tensor) { return step(carry, nil) }, args...)
		return append(last, stacked[0].Sum(0).Mul(0.25))
	case scanRows:
		last, stacked := axle.ScanRows(args[len(args)-1:], step, args[:len(args)-1]...)
		return append(last, stacked...)
	case mapRows:
		return axle.Map(body(0))(args...)
	case gradient:
		_, grads := axle.Grad(func(in ...tensor) tensor { return body(0)(in...)[0] }, args...)
		return []tensor{grads[0].Tanh()}
	}
	return axle.Jit(body(0))(args...)
}
