package mcmc

import "github.com/axle/axle"

// fields lists the places of the tensors that a loop carries, so that its body can use their names.
type fields []*tensor

func (f fields) get() tensors {
	values := make(tensors, len(f))
	for i, place := range f {
		values[i] = *place
	}
	return values
}

func (f fields) set(values tensors) {
	for i, place := range f {
		*place = values[i]
	}
}

// while is axle.While over the fields, which cond reads and body assigns.
func (f fields) while(cond func() tensor, body func()) {
	f.set(axle.While(func(carry tensors) tensor {
		f.set(carry)
		return cond()
	}, func(carry tensors) tensors {
		f.set(carry)
		body()
		return f.get()
	}, f.get()...))
}

// choose replaces the fields with others where cond holds.
func (f fields) choose(cond tensor, others ...tensor) {
	for i, place := range f {
		*place = axle.Where(cond, others[i], *place)
	}
}

func scalar(like tensor, dt axle.DType, value axle.Operand) tensor {
	return axle.Full(like.Device(), dt, value)
}

func zeros(like tensor, shape ...int) tensor {
	return axle.Full(like.Device(), like.DType(), 0, shape...)
}

func dot(x, y tensor) tensor { return x.Mul(y).Sum() }

// setRow returns rows with the one at the scalar i replaced.
func setRow(rows, i, row tensor) tensor { return rows.UpdateSlice(0, i, row.Unsqueeze(0)) }

// repeat is axle.Scan over the fields, which body assigns.
func (f fields) repeat(times int, body func()) {
	final, _ := axle.Scan(times, func(carry tensors) (next, out tensors) {
		f.set(carry)
		body()
		return f.get(), nil
	}, f.get()...)
	f.set(final)
}
