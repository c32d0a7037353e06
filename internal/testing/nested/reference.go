package nested

import (
	"math"
	"slices"
)

// dual is a number and its derivative along some direction.
type dual struct{ value, slope float64 }

// array holds a value's elements in row-major order.
type array = []dual

func (x dual) add(y dual) dual      { return dual{x.value + y.value, x.slope + y.slope} }
func (x dual) mul(y dual) dual      { return dual{x.value * y.value, x.slope*y.value + x.value*y.slope} }
func (x dual) scale(c float64) dual { return dual{x.value * c, x.slope * c} }

func (x dual) div(y dual) dual {
	q := x.value / y.value
	return dual{q, (x.slope - q*y.slope) / y.value}
}

func (x dual) exp() dual {
	e := math.Exp(x.value)
	return dual{e, x.slope * e}
}

func (x dual) tanh() dual {
	t := math.Tanh(x.value)
	return dual{t, x.slope * (1 - t*t)}
}

func sum(n int, term func(i int) dual) (total dual) {
	for i := range n {
		total = total.add(term(i))
	}
	return total
}

func mean(n int, term func(i int) dual) dual { return sum(n, term).scale(1 / float64(n)) }

// constant returns x with no derivative.
func constant(x array) array {
	y := make(array, len(x))
	for i := range x {
		y[i].value = x[i].value
	}
	return y
}

func valuesAt[T any](values []T, places []int) []T {
	picked := make([]T, len(places))
	for i, at := range places {
		picked[i] = values[at]
	}
	return picked
}

// reference runs a block in plain Go, on the values that it can see and its arguments.
func (b *block) reference(s Sizes, seen, args []array) []array {
	values := slices.Concat(seen, args)
	for i := range b.statements {
		values = append(values, b.statements[i].reference(s, values)...)
	}
	return valuesAt(values, b.results)
}

func (st *statement) reference(s Sizes, seen []array) []array {
	args := valuesAt(seen, st.args)
	body := func(args ...array) []array { return st.bodies[0].reference(s, seen, args) }
	rowOf := func(x array, r int) array { return x[r*len(x)/s.M:][:len(x)/s.M] }
	switch st.form {
	case primitive:
		y, element := make(array, s.count(st.op.result)), st.op.plain(s, args)
		for i := range y {
			y[i] = element(i)
		}
		return []array{y}
	case cond:
		return st.bodies[min(int(args[0][0].value), 1)].reference(s, seen, args[1:])
	case while:
		carry := args[1:]
		for range int(args[0][0].value) {
			carry = body(carry...)
		}
		for i := range carry {
			carry[i] = constant(carry[i])
		}
		return carry
	case scan:
		total := make(array, s.N)
		for range st.steps {
			next := body(args...)
			for i, x := range next[len(args)] {
				total[i] = total[i].add(x.scale(0.25))
			}
			args = next[:len(args)]
		}
		return append(args, total)
	case scanRows:
		var stack array
		carry, rows := args[:len(args)-1], args[len(args)-1]
		for r := range s.M {
			next := body(append(slices.Clip(carry), rowOf(rows, r))...)
			carry, stack = next[:len(carry)], append(stack, next[len(carry)]...)
		}
		return append(carry, stack)
	case mapRows:
		stacks := make([]array, len(st.results))
		for r := range s.M {
			rows := make([]array, len(args))
			for i, x := range args {
				rows[i] = rowOf(x, r)
			}
			for i, y := range body(rows...) {
				stacks[i] = append(stacks[i], y...)
			}
		}
		return stacks
	case gradient:
		slopes := make(array, s.N)
		for i := range slopes {
			x := constant(args[0])
			x[i].slope = 1
			slopes[i] = dual{value: body(x)[0][0].slope}.tanh()
		}
		return []array{slopes}
	}
	return body(args...)
}
