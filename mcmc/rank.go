package mcmc

import (
	"cmp"
	"math"
	"slices"
)

// draw is a value and its place among the unsorted ones.
type draw struct {
	value float64
	at    int
}

// ranker sorts draws, and replaces them by the normal quantiles of their ranks.
type ranker struct {
	scores        []float64 // of each rank without ties; shared
	sorted, spare []draw
}

// normalScore is Blom's estimate of a normal order statistic. Ranks count from 0.
func normalScore(rank float64, n int) float64 {
	return math.Sqrt2 * math.Erfinv(2*(rank+0.625)/(float64(n)+0.25)-1)
}

func normalScores(n int) []float64 {
	scores := make([]float64, n)
	for i := range scores {
		scores[i] = normalScore(float64(i), n)
	}
	return scores
}

const (
	digitBits = 11
	digits    = 3
)

// leading is the top bits of v, as a number that is ordered as v is.
func leading(v float64) uint64 {
	bits := math.Float64bits(v)
	return (bits ^ (uint64(int64(bits)>>63) | 1<<63)) >> (64 - digits*digitBits)
}

// sort orders x, which has no NaN. With millions of draws a sort by comparison would take most of
// a summary's time, so it settles only what a radix sort of the leading bits leaves open.
func (r *ranker) sort(x []float64) []draw {
	r.sorted, r.spare = resize(r.sorted, len(x)), resize(r.spare, len(x))
	const mask = 1<<digitBits - 1
	var counts [digits][mask + 1]int
	for i, v := range x {
		r.sorted[i] = draw{v, i}
		for d := range digits {
			counts[d][leading(v)>>(d*digitBits)&mask]++
		}
	}
	for d := range digits {
		next, total := &counts[d], 0
		for i, count := range next {
			next[i], total = total, total+count
		}
		for _, e := range r.sorted {
			digit := leading(e.value) >> (d * digitBits) & mask
			r.spare[next[digit]] = e
			next[digit]++
		}
		r.sorted, r.spare = r.spare, r.sorted
	}
	for first, end := 0, 0; first < len(x); first = end {
		for end < len(x) && leading(r.sorted[end].value) == leading(r.sorted[first].value) {
			end++
		}
		if end-first > 1 {
			slices.SortFunc(r.sorted[first:end], func(a, b draw) int { return cmp.Compare(a.value, b.value) })
		}
	}
	return r.sorted
}

// quantile interpolates linearly between the sorted draws.
func quantile(sorted []draw, p float64) float64 {
	whole, part := math.Modf(p * float64(len(sorted)-1))
	below := sorted[int(whole)].value
	if part == 0 || below == sorted[int(whole)+1].value {
		return below
	}
	return (1-part)*below + part*sorted[int(whole)+1].value
}

// fold returns the draws' distances from their median, sorted, by merging those on its two sides.
func (r *ranker) fold(sorted []draw) []draw {
	median, folded := quantile(sorted, 0.5), r.spare[:0]
	for below, above := len(sorted)/2-1, len(sorted)/2; len(folded) < len(sorted); {
		var next draw
		if above == len(sorted) || below >= 0 && median-sorted[below].value < sorted[above].value-median {
			next, below = sorted[below], below-1
		} else {
			next, above = sorted[above], above+1
		}
		folded = append(folded, draw{math.Abs(next.value - median), next.at})
	}
	return folded
}

// normalise puts each draw's normal score in its place in z. Equal draws share their mean rank.
func (r *ranker) normalise(z []float64, sorted []draw) {
	for first, end := 0, 0; first < len(sorted); first = end {
		for end++; end < len(sorted) && sorted[end].value == sorted[first].value; {
			end++
		}
		score := r.scores[first]
		if end-first > 1 {
			score = normalScore(float64(first+end-1)/2, len(sorted))
		}
		for _, d := range sorted[first:end] {
			z[d.at] = score
		}
	}
}
