package axle

import (
	"slices"
	"strings"

	"github.com/axle/axle/internal/compile/graph"
)

// Einsum is numpy.einsum: "ij,jk->ik" is a matrix product, "ii" a trace, and "...ij->...ji" a transpose.
// Operands are multiplied from left to right, each pair as one MatMul, so put the small ones first.
func Einsum(equation string, ts ...*Tensor) *Tensor {
	return apply("Einsum", ts, func(in []*node) (*node, error) {
		terms, result, sizes, err := parseEinsum(equation, in)
		if err != nil {
			return nil, err
		}
		for i := range terms {
			terms[i] = terms[i].distinct(sizes)
		}
		product := terms[0]
		for i, next := range terms[1:] {
			needed := slices.Clone(result)
			for _, later := range terms[i+2:] {
				needed = append(needed, later.labels...)
			}
			if product, err = product.contract(next, needed, sizes); err != nil {
				return nil, err
			}
		}
		return product.keep(result).arrange(result), nil
	})
}

// labelled is a node with a label for each axis: a letter, or for an ellipsis, a negative place from its end.
type labelled struct {
	*node
	labels []rune
}

// parseLabels reads one term, in which an ellipsis stands for the given number of axes.
func parseLabels(term string, hidden int) (labels []rune, err error) {
	before, after, dots := strings.Cut(term, "...")
	if strings.ContainsFunc(before+after, func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }) {
		return nil, shapeError("%q is not letters with at most one ellipsis", term)
	}
	labels = []rune(before)
	for i := hidden; dots && i > 0; i-- {
		labels = append(labels, rune(-i))
	}
	return append(labels, []rune(after)...), nil
}

func parseEinsum(equation string, in []*node) (terms []labelled, result []rune, sizes map[rune]int, err error) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts := strings.Split(left, ",")
	if len(texts) != len(in) {
		return nil, nil, nil, shapeError("%q has %d terms for %d tensors", equation, len(texts), len(in))
	}
	sizes, hidden := make(map[rune]int), 0
	for i, x := range in {
		labels, err := parseLabels(texts[i], len(x.Shape)-len(texts[i])+len("..."))
		for _, err := range []error{err, sameDType(in[0], x), numbers.check(x.DType)} {
			if err != nil {
				return nil, nil, nil, err
			}
		}
		if len(labels) != len(x.Shape) {
			return nil, nil, nil, shapeError("%q does not label the axes of %v", texts[i], x.Shape)
		}
		for axis, l := range labels {
			size, seen := sizes[l]
			own := x.Shape[axis]
			if seen && size != own && size != 1 && own != 1 || own != x.Shape[slices.Index(labels, l)] {
				return nil, nil, nil, shapeError("axis %d of tensor %d has size %d, but its label has size %d", axis, i, own, size)
			}
			if !seen || size == 1 {
				sizes[l] = own
			}
			hidden = max(hidden, int(-l))
		}
		terms = append(terms, labelled{x, labels})
	}
	if !explicit {
		right = "..."
		for l := 'A'; l <= 'z'; l++ {
			if strings.Count(left, string(l)) == 1 {
				right += string(l)
			}
		}
	}
	result, err = parseLabels(right, hidden)
	for i, l := range result {
		if _, known := sizes[l]; !known || slices.Index(result, l) < i {
			err = shapeError("the result's label %q is repeated, or in no term", l)
		}
	}
	return terms, result, sizes, err
}

// distinct drops the axes that are only broadcast, and takes the diagonal where a label repeats.
func (x labelled) distinct(sizes map[rune]int) labelled {
	for axis, l := range x.labels {
		rest := slices.Concat(x.labels[:axis], x.labels[axis+1:])
		shape := slices.Concat(x.Shape[:axis], x.Shape[axis+1:])
		if x.Shape[axis] != sizes[l] {
			return labelled{x.Reshape(shape...), rest}.distinct(sizes)
		}
		if first := slices.Index(x.labels, l); first < axis {
			order := slices.Insert(slices.Delete(graph.AllAxes(len(x.labels)), axis, axis+1), first, axis)
			square := x.Transpose(order...).Reshape(graph.WithDim(shape, first, sizes[l]*sizes[l])...)
			return labelled{square.Stride(first, sizes[l]+1), rest}.distinct(sizes)
		}
	}
	return x
}

// keep sums over the axes whose labels are not among those given.
func (x labelled) keep(labels []rune) labelled {
	var summed, shape []int
	var kept []rune
	for axis, l := range x.labels {
		if slices.Contains(labels, l) {
			kept, shape = append(kept, l), append(shape, x.Shape[axis])
		} else {
			summed = append(summed, axis)
		}
	}
	if summed == nil {
		return x
	}
	return labelled{x.Reduce(graph.Sum, summed...).Reshape(shape...), kept}
}

func (x labelled) arrange(labels []rune) *node {
	order := make([]int, len(labels))
	for i, l := range labels {
		order[i] = slices.Index(x.labels, l)
	}
	return x.Transpose(order...)
}

// contract multiplies x by y, and sums over the labels that are not needed afterwards.
func (x labelled) contract(y labelled, needed []rune, sizes map[rune]int) (labelled, error) {
	x, y = x.keep(slices.Concat(needed, y.labels)), y.keep(slices.Concat(needed, x.labels))
	var batch, rows, inner []rune
	for _, l := range x.labels {
		switch {
		case !slices.Contains(y.labels, l):
			rows = append(rows, l)
		case slices.Contains(needed, l):
			batch = append(batch, l)
		default:
			inner = append(inner, l)
		}
	}
	columns := slices.DeleteFunc(slices.Clone(y.labels), func(l rune) bool { return slices.Contains(x.labels, l) })
	shapeOf := func(labels []rune) (shape []int) {
		for _, l := range labels {
			shape = append(shape, sizes[l])
		}
		return shape
	}
	matrices := func(x labelled, rows, columns []rune) *node {
		return x.arrange(slices.Concat(batch, rows, columns)).Reshape(graph.Size(shapeOf(batch)), graph.Size(shapeOf(rows)), graph.Size(shapeOf(columns)))
	}
	labels := slices.Concat(batch, rows, columns)
	product := matrices(x, rows, inner).MatMul(matrices(y, inner, columns))
	return labelled{product.Reshape(shapeOf(labels)...), labels}, checkShape(shapeOf(labels))
}
