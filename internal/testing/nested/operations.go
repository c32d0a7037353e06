package nested

import (
	"math"
	"slices"

	"github.com/axle/axle"
)

type tensor = *axle.Tensor

// operation is a few ops, beside a plain loop that gives their result. Each keeps floats from growing fast.
type operation struct {
	name   string
	args   []kind
	result kind
	device func(x []tensor) tensor
	// plain returns a function that is called for each element of the result, in order.
	plain func(s Sizes, x []array) (element func(i int) dual)
}

// each is the plain form of an operation whose elements need no common work.
func each(element func(s Sizes, x []array, i int) dual) func(Sizes, []array) func(int) dual {
	return func(s Sizes, x []array) func(int) dual { return func(i int) dual { return element(s, x, i) } }
}

func onIntegers(name string, k kind, device func(x tensor) tensor, plain func(i int) int) *operation {
	return &operation{name, []kind{k}, k,
		func(x []tensor) tensor { return device(x[0]) },
		each(func(_ Sizes, x []array, i int) dual { return dual{value: float64(plain(int(x[0][i].value)))} })}
}

func shuffle(k kind) *operation {
	return onIntegers("shuffle", k, func(x tensor) tensor { return x.Mul(5).Add(3).Mod(101) }, func(i int) int { return (5*i + 3) % 101 })
}

func mix(k kind) *operation {
	return &operation{"mix", []kind{k, scalar, k}, k,
		func(x []tensor) tensor { return x[0].Mul(x[1]).Add(x[2]).Tanh() },
		each(func(_ Sizes, x []array, i int) dual { return x[0][i].mul(x[1][0]).add(x[2][i]).tanh() })}
}

// place is which of n things an integer stands for.
func place(x array, n int) int { return int(x[0].value) % n }

func update(whole, part kind) *operation {
	return &operation{"update", []kind{whole, integer, part}, whole,
		func(x []tensor) tensor { return x[0].UpdateSlice(0, x[1].Mod(x[0].Dim(0)), x[2].Unsqueeze(0)) },
		each(func(_ Sizes, x []array, i int) dual {
			if width := len(x[2]); i/width == place(x[1], len(x[0])/width) {
				return x[2][i%width]
			}
			return x[0][i]
		})}
}

func take(whole, part kind) *operation {
	return &operation{"take", []kind{whole, integer}, part,
		func(x []tensor) tensor { return x[0].Take(x[1].Mod(x[0].Dim(0)), 0) },
		each(func(s Sizes, x []array, i int) dual {
			width := s.count(part)
			return x[0][place(x[1], len(x[0])/width)*width+i]
		})}
}

func softmax(k kind) *operation {
	return &operation{"softmax", []kind{k}, k,
		func(x []tensor) tensor { return x[0].Softmax(-1) },
		func(s Sizes, x []array) func(int) dual {
			var total dual
			return func(i int) dual {
				if i%s.N == 0 {
					total = sum(s.N, func(j int) dual { return x[0][i+j].exp() })
				}
				return x[0][i].exp().div(total)
			}
		}}
}

// These make the conditions of branches and loops.
var (
	modThree = onIntegers("mod3", integer, func(x tensor) tensor { return x.Mod(3) }, func(i int) int { return i % 3 })
	isZero   = onIntegers("iszero", integer, func(x tensor) tensor { return x.Equal(0).Cast(axle.Int32) }, func(i int) int { return 1 - min(i, 1) })
	one      = onIntegers("one", integer, func(x tensor) tensor { return x.Maximum(1).Minimum(1) }, func(int) int { return 1 })
)

var operations = []*operation{
	shuffle(integer), shuffle(integers),
	mix(scalar), mix(vector), mix(column), mix(matrix),
	update(vector, scalar), update(column, scalar), update(matrix, vector), update(integers, integer),
	take(vector, scalar), take(column, scalar), take(matrix, vector), take(integers, integer),
	softmax(vector), softmax(matrix),
	{"constant", []kind{scalar}, scalar,
		func(x []tensor) tensor { return axle.Full(x[0].Device(), axle.Float64, 0.25) },
		each(func(Sizes, []array, int) dual { return dual{value: 0.25} })},
	{"dot", []kind{vector, vector}, scalar,
		func(x []tensor) tensor { return x[0].Mul(x[1]).Mean().Tanh() },
		each(func(s Sizes, x []array, _ int) dual {
			return mean(s.N, func(j int) dual { return x[0][j].mul(x[1][j]) }).tanh()
		})},
	{"cumsum", []kind{vector}, vector,
		func(x []tensor) tensor { return x[0].CumSum(0).Div(x[0].Dim(0)) },
		func(s Sizes, x []array) func(int) dual {
			var total dual
			return func(i int) dual {
				total = total.add(x[0][i])
				return total.scale(1 / float64(s.N))
			}
		}},
	{"roll", []kind{vector}, vector,
		func(x []tensor) tensor { return axle.Concat(0, x[0].Slice(0, 1, x[0].Dim(0)), x[0].Slice(0, 0, 1)) },
		each(func(s Sizes, x []array, i int) dual { return x[0][(i+1)%s.N] })},
	{"matvec", []kind{matrix, vector}, column,
		func(x []tensor) tensor { return x[0].MatMul(x[1]).Div(x[1].Dim(0)) },
		each(func(s Sizes, x []array, i int) dual {
			return mean(s.N, func(j int) dual { return x[0][i*s.N+j].mul(x[1][j]) })
		})},
	{"vecmat", []kind{column, matrix}, vector,
		func(x []tensor) tensor { return x[0].MatMul(x[1]).Div(x[0].Dim(0)).Tanh() },
		each(func(s Sizes, x []array, i int) dual {
			return mean(s.M, func(j int) dual { return x[0][j].mul(x[1][j*s.N+i]) }).tanh()
		})},
	{"outer", []kind{column, vector}, matrix,
		func(x []tensor) tensor { return x[0].Unsqueeze(1).Mul(x[1]).Tanh() },
		each(func(s Sizes, x []array, i int) dual { return x[0][i/s.N].mul(x[1][i%s.N]).tanh() })},
	{"meanrow", []kind{matrix}, vector,
		func(x []tensor) tensor { return x[0].Mean(0) },
		each(func(s Sizes, x []array, i int) dual { return mean(s.M, func(j int) dual { return x[0][j*s.N+i] }) })},
	{"scatter", []kind{vector, integers, column}, vector,
		func(x []tensor) tensor { return x[0].ScatterAdd(x[1].Mod(x[0].Dim(0)), x[2].Div(8*x[2].Dim(0)), 0) },
		func(s Sizes, x []array) func(int) dual {
			y := slices.Clone(x[0])
			for j := range s.M {
				at := place(x[1][j:], s.N)
				y[at] = y[at].add(x[2][j].scale(1 / float64(8*s.M)))
			}
			return func(i int) dual { return y[i] }
		}},
	{"unusedproduct", []kind{matrix, vector, column}, column,
		func(x []tensor) tensor {
			return axle.Map(func(row ...tensor) []tensor { return []tensor{row[0].Tanh(), row[1].Tanh()} })(x[0].MatMul(x[1]), x[2])[1]
		},
		each(func(_ Sizes, x []array, i int) dual { return x[2][i].tanh() })},
	{"nextrow", []kind{matrix, integer}, matrix,
		func(x []tensor) tensor {
			rows := x[0].Dim(0)
			return x[0].UpdateSlice(0, x[1].Add(1).Mod(rows), x[0].SliceAt(0, x[1].Mod(rows), 1).Tanh())
		},
		each(func(s Sizes, x []array, i int) dual {
			if from := place(x[1], s.M); i/s.N == (from+1)%s.M {
				return x[0][from*s.N+i%s.N].tanh()
			}
			return x[0][i]
		})},
}

// hazards are harmless only while their first argument is zero.
var hazards = []*operation{
	{"root", []kind{integer, vector}, vector,
		func(x []tensor) tensor { return x[1].Tanh().Add(2).Sub(x[0].Cast(axle.Float64).Mul(10)).Sqrt() },
		each(func(_ Sizes, x []array, i int) dual {
			y := x[1][i].tanh()
			root := math.Sqrt(y.value + 2)
			return dual{root, y.slope / (2 * root)}
		})},
	{"stray", []kind{integer, vector}, scalar,
		func(x []tensor) tensor { return x[1].Take(x[0].Mul(1<<20), 0) },
		each(func(_ Sizes, x []array, _ int) dual { return x[1][0] })},
	{"endless", []kind{integer, integer}, integer,
		func(x []tensor) tensor {
			return axle.While(func(c []tensor) tensor { return c[0].NotEqual(0) }, func(c []tensor) []tensor { return c }, x...)[1]
		},
		each(func(_ Sizes, x []array, _ int) dual { return x[1][0] })},
}
