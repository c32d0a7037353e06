package graph

// leastSideBySide rows are worth transposing, so that taking every other place moves whole vectors.
// But that costs more than it saves while they are long, and too many for a cache.
const leastSideBySide, longestTransposed, largestTransposed = 16, 64, 1 << 16

func worthTransposing(n *Node) bool {
	return n.Shape[2] == 1 && min(n.Shape[0], n.Shape[1]) >= leastSideBySide && (n.Shape[1] <= longestTransposed || n.Size() <= largestTransposed)
}

// ScanByTree is Brent and Kung's inclusive scan of [O N I] by an associative f, in linear work.
// The scan of the pairs' results gives the odd places, and each even place is one step further.
func (n *Node) ScanByTree(f func(x, y *Node) *Node) *Node {
	length := n.Shape[1]
	if length < 2 {
		return n
	}
	if worthTransposing(n) {
		return n.Transpose(2, 1, 0).ScanByTree(f).Transpose(2, 1, 0)
	}
	even, pairs, evens := n.Stride(1, 2), length/2, (length+1)/2
	odd := f(even.Slice(1, 0, pairs), n.Slice(1, 1, length).Stride(1, 2)).ScanByTree(f)
	even = Join(1, even.Slice(1, 0, 1), f(odd.Slice(1, 0, evens-1), even.Slice(1, 1, evens)))
	return interleave(even, odd)
}

// interleave takes places from even and odd in turn.
func interleave(even, odd *Node) *Node {
	evens, odds := even.Shape[1], odd.Shape[1]
	return Join(2, even, odd.Pad(1, 0, evens-odds, 0)).Reshape(WithDim(even.Shape, 1, 2*evens)...).Slice(1, 0, evens+odds)
}

// backwardRecurrence solves r[i] = terms[i] + factors[i]·r[i+1] along the middle of [O N I], by cyclic reduction.
// The last place has no factor. The even places make a recurrence of half the length, and each odd one is a step from the next.
func backwardRecurrence(factors, terms *Node) *Node {
	length := terms.Shape[1]
	if length < 2 {
		return terms
	}
	if worthTransposing(terms) {
		return backwardRecurrence(factors.Transpose(2, 1, 0), terms.Transpose(2, 1, 0)).Transpose(2, 1, 0)
	}
	odds, evens := length/2, (length+1)/2
	evenFactors, oddFactors := factors.Stride(1, 2), factors.Slice(1, 1, length-1).Stride(1, 2)
	oddTerms := terms.Slice(1, 1, length).Stride(1, 2)
	even := backwardRecurrence(evenFactors.Slice(1, 0, evens-1).Mul(oddFactors), terms.Stride(1, 2).Add(evenFactors.Mul(oddTerms).Pad(1, 0, evens-odds, 0)))
	return interleave(even, oddTerms.Add(oddFactors.Mul(even.Slice(1, 1, evens)).Pad(1, 0, odds-evens+1, 0)))
}
