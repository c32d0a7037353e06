// Package nested makes random programs that nest Map, Cond, Scan, While, Grad and Jit, and runs each in two ways:
// on a device, and in plain Go loops over dual numbers, which give the derivatives too.
//
// A body may use any value from the blocks around it, and many results are never used. A block that may not run
// also gets work that would do harm if it ran regardless: a NaN in the gradient, an index out of range, or an endless loop.
package nested

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// kind is the type of a value, given the program's sizes M and N. The first three are the rows of the last three.
type kind uint8

const (
	integer  kind = iota // an Int32 in [0, 101)
	scalar               // a Float64, as are the elements of the others but integers
	vector               // [N]
	integers             // [M]
	column               // [M]
	matrix               // [M N]
)

var (
	allKinds = []kind{integer, scalar, vector, integers, column, matrix}
	rowKinds = allKinds[:3]
)

func (k kind) stacked() kind { return k + integers }
func (k kind) isFloat() bool { return k != integer && k != integers }

// Sizes are those that a program runs at. One program runs at any.
type Sizes struct{ M, N int }

func (s Sizes) shape(k kind) []int {
	return [...][]int{vector: {s.N}, integers: {s.M}, column: {s.M}, matrix: {s.M, s.N}}[k]
}

func (s Sizes) count(k kind) int { return [...]int{1, 1, s.N, s.M, s.M, s.M * s.N}[k] }

// form is what a statement does with its arguments and bodies.
type form uint8

const (
	primitive form = iota
	cond           // the first body if the first argument is zero, else the second, on the other arguments
	while          // the body on the other arguments, as often as the first says
	scan           // steps times on the arguments. Its one output is stacked, and then summed
	scanRows       // a carry for each argument but the last, which has the rows. Its one output is stacked
	mapRows
	gradient // of the body's scalar with respect to its vector
	jit
)

var formNames = [...]string{cond: "cond", while: "while", scan: "scan", scanRows: "scanrows", mapRows: "map", gradient: "grad", jit: "jit"}

// Values are numbered in the order of their definitions: those that a block can see from outside,
// its parameters, and the results of its statements.
type statement struct {
	form    form
	op      *operation
	steps   int
	args    []int
	bodies  []*block
	results []kind
}

type block struct {
	params     []kind
	statements []statement
	results    []int
}

// Program is a function of one value of each kind, and of a second vector and matrix.
type Program struct {
	top     *block
	results []kind

	// Differentiable says that the sum of its float results has a gradient.
	Differentiable bool
}

var inputKinds = []kind{integer, integers, scalar, column, vector, vector, matrix, matrix}

// New makes the program for a seed, with bodies nested to the given depth. With innerGradients it may call Grad itself,
// which takes the reference N times as long.
func New(seed uint64, depth int, innerGradients bool) *Program {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 7))}
	p := &Program{Differentiable: g.IntN(2) == 0}
	g.innerGradients = innerGradients && !p.Differentiable
	p.top, p.results = g.block(scope{}, inputKinds, nil, depth)
	return p
}

type generator struct {
	*rand.Rand
	innerGradients bool
}

// scope is what a statement can see.
type scope struct {
	kinds  []kind
	guards []int // integers that are zero whenever it runs, and not otherwise
}

// pick returns a value of a kind. The newest is the likeliest, so that results feed one another.
func (g *generator) pick(s scope, k kind) int {
	var fit []int
	for v, has := range s.kinds {
		if has == k {
			fit = append(fit, v)
		}
	}
	if g.IntN(2) == 0 {
		return fit[len(fit)-1]
	}
	return fit[g.IntN(len(fit))]
}

func (g *generator) pickEach(s scope, kinds []kind) (values []int) {
	for _, k := range kinds {
		values = append(values, g.pick(s, k))
	}
	return values
}

func (g *generator) someKinds(from []kind, least int) []kind {
	kinds := make([]kind, least+g.IntN(3))
	for i := range kinds {
		kinds[i] = from[g.IntN(len(from))]
	}
	return kinds
}

// block makes a body with results of the given kinds or, if those are nil, of the kinds that its last statements give.
func (g *generator) block(s scope, params, results []kind, depth int) (*block, []kind) {
	b := &block{params: params}
	s.kinds = slices.Concat(s.kinds, params)
	for range 1 + g.IntN(3) {
		g.statement(b, &s, results, depth)
	}
	if results == nil {
		results = slices.Concat(b.statements[len(b.statements)-1].results, g.someKinds(allKinds, 0))
	}
	b.results = g.pickEach(s, results)
	return b, results
}

func (b *block) add(s *scope, st statement) (firstResult int) {
	firstResult = len(s.kinds)
	b.statements, s.kinds = append(b.statements, st), slices.Concat(s.kinds, st.results)
	return firstResult
}

func (b *block) apply(s *scope, op *operation, args ...int) int {
	return b.add(s, statement{op: op, args: args, results: []kind{op.result}})
}

// fresh is pick, but half of the time it adds an operation whose result nothing else has used.
func (g *generator) fresh(b *block, s *scope, k kind) int {
	if g.IntN(2) == 0 {
		return g.pick(*s, k)
	}
	fit := slices.DeleteFunc(slices.Clone(operations), func(op *operation) bool { return op.result != k })
	op := fit[g.IntN(len(fit))]
	return b.apply(s, op, g.pickEach(*s, op.args)...)
}

func (s scope) guarded(guard int) scope {
	s.guards = append(slices.Clip(s.guards), guard)
	return s
}

// statement adds to b. It favours what gives one of the wanted kinds.
func (g *generator) statement(b *block, s *scope, wanted []kind, depth int) {
	if depth > 0 && g.IntN(5) < 3 {
		g.control(b, s, wanted, depth-1)
		return
	}
	if len(s.guards) > 0 && g.IntN(5) == 0 {
		op := hazards[g.IntN(len(hazards))]
		b.apply(s, op, s.guards[g.IntN(len(s.guards))], g.pick(*s, op.args[1]))
		return
	}
	op := operations[g.IntN(len(operations))]
	if !slices.Contains(wanted, op.result) {
		op = operations[g.IntN(len(operations))]
	}
	b.apply(s, op, g.pickEach(*s, op.args)...)
}

func (g *generator) control(b *block, s *scope, wanted []kind, depth int) {
	kinds := g.someKinds(allKinds, 1)
	if len(wanted) > 0 {
		kinds[g.IntN(len(kinds))] = wanted[g.IntN(len(wanted))]
	}
	st := statement{form: []form{cond, cond, while, while, scan, scanRows, mapRows, mapRows, mapRows, gradient, jit}[g.IntN(11)]}
	body := func(s scope, params, results []kind) {
		inner, _ := g.block(s, params, results, depth)
		st.bodies = append(st.bodies, inner)
	}
	switch st.form {
	case cond:
		rest := b.apply(s, modThree, g.pick(*s, integer))
		opposite := b.apply(s, isZero, rest)
		params := kinds[:g.IntN(len(kinds)+1)]
		st.args, st.results = append([]int{rest}, g.pickEach(*s, params)...), kinds
		body(s.guarded(rest), params, kinds)
		body(s.guarded(opposite), params, kinds)
	case while:
		count := b.apply(s, modThree, g.pick(*s, integer))
		never := b.apply(s, isZero, count)
		st.args, st.results = append([]int{count}, g.pickEach(*s, kinds)...), kinds
		body(s.guarded(never), kinds, kinds)
	case scan:
		inner := *s
		if st.steps = g.IntN(4); st.steps == 0 {
			never := b.apply(s, one, g.pick(*s, integer))
			inner = s.guarded(never)
		}
		st.args, st.results = g.pickEach(*s, kinds), append(kinds, vector)
		body(inner, kinds, st.results)
	case scanRows:
		row, out := rowKinds[g.IntN(3)], rowKinds[g.IntN(3)]
		st.args = g.pickEach(*s, slices.Concat(kinds, []kind{row.stacked()}))
		st.results = slices.Concat(kinds, []kind{out.stacked()})
		body(*s, slices.Concat(kinds, []kind{row}), slices.Concat(kinds, []kind{out}))
	case mapRows:
		params, results := g.someKinds(rowKinds, 1), make([]kind, len(kinds))
		for _, k := range params {
			st.args = append(st.args, g.fresh(b, s, k.stacked()))
		}
		for i, k := range kinds {
			results[i] = k % integers
			st.results = append(st.results, results[i].stacked())
		}
		body(*s, params, results)
	default:
		if st.form == gradient && g.innerGradients {
			st.args, st.results = []int{g.pick(*s, vector)}, []kind{vector}
			g.innerGradients = false // dual numbers have one derivative
			body(*s, []kind{vector}, []kind{scalar})
			g.innerGradients = true
			break
		}
		params := g.someKinds(allKinds, 1)
		st.form, st.args, st.results = jit, g.pickEach(*s, params), kinds
		body(*s, params, kinds)
	}
	b.add(s, st)
}

// String lists the program.
func (p *Program) String() string {
	var w strings.Builder
	p.top.print(&w, "", 0)
	return w.String()
}

func (b *block) print(w *strings.Builder, indent string, next int) {
	define := func(kinds []kind) (names []string) {
		for _, k := range kinds {
			names = append(names, fmt.Sprintf("%d:%s", next, [...]string{"int", "scalar", "vector", "ints", "column", "matrix"}[k]))
			next++
		}
		return names
	}
	fmt.Fprintf(w, "%stakes %v\n", indent, define(b.params))
	for _, st := range b.statements {
		name, seen := formNames[st.form], next
		switch st.form {
		case primitive:
			name = st.op.name
		case scan:
			name += fmt.Sprint(" of ", st.steps)
		}
		fmt.Fprintf(w, "%s%v = %s %v\n", indent, define(st.results), name, st.args)
		for _, body := range st.bodies {
			body.print(w, indent+"    ", seen)
		}
	}
	fmt.Fprintf(w, "%sgives %v\n", indent, b.results)
}
