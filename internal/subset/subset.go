// Package subset picks elements on the host, for the ops whose result's size depends on values.
package subset

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/axle/axle/internal/multicore"
)

// Count returns the number of flags that are not zero.
func Count(flags []byte) int { return len(flags) - bytes.Count(flags, []byte{0}) }

// NonZero returns the places of the flags that are not zero.
func NonZero(flags []byte) []int {
	places := make([]int, Count(flags))
	compact(places, flags, 0)
	return places
}

// compact fills places, which has room for just them, with those of the flags that are not zero. They count from first.
func compact[T int | int64](places []T, flags []byte, first int) {
	const word = 8
	found, at := 0, 0
	// There is no branch on a single flag, which would be mispredicted. Each place is written, and kept or overwritten.
	for ; found+word <= len(places); at += word {
		some, room := (*[word]byte)(flags[at:]), (*[word]T)(places[found:])
		if *some == [word]byte{} {
			continue
		}
		kept, place := 0, T(first+at)
		for i := 0; i < word; i += 2 {
			room[kept&(word-1)] = place + T(i)
			kept += (int(some[i]) + 255) >> 8
			room[kept&(word-1)] = place + T(i+1)
			kept += (int(some[i+1]) + 255) >> 8
		}
		found += kept
	}
	for ; found < len(places); at++ {
		places[found] = T(first + at)
		found += (int(flags[at]) + 255) >> 8
	}
}

// flagsOfJob take long enough to repay a goroutine.
const flagsOfJob = 1 << 17

// Coordinates fills a matrix, with a row for each axis of an array of flags, and a column for each flag that is not zero.
func Coordinates[T int | int64](matrix []T, flags []byte, shape []int) {
	if len(matrix) == 0 {
		return
	}
	parts := slices.Collect(slices.Chunk(flags, flagsOfJob))
	starts := make([]int, len(parts)+1)
	for i, part := range parts {
		starts[i+1] = starts[i] + Count(part)
	}
	multicore.Each(len(parts), func(i int) {
		rows := make([][]T, len(shape))
		for axis := range rows {
			rows[axis] = matrix[axis*starts[len(parts)]:][starts[i]:starts[i+1]]
		}
		compact(rows[len(rows)-1], parts[i], i*flagsOfJob)
		unravel(rows, shape)
	})
}

// unravel turns the ascending row-major places in the last of the rows into coordinates. It divides once for each line of the array.
func unravel[T int | int64](rows [][]T, shape []int) {
	last := len(shape) - 1
	places, length := rows[last], T(shape[last])
	for from, to := 0, 0; from < len(places) && last > 0; from = to {
		line := places[from] / length
		for start := line * length; to < len(places) && places[to]-start < length; to++ {
			places[to] -= start
		}
		for axis, size := range slices.Backward(shape[:last]) {
			run, at := rows[axis][from:to], line%T(size)
			for i := range run {
				run[i] = at
			}
			line /= T(size)
		}
	}
}

// Groups describes the groups of equal items in a list.
type Groups struct {
	First, Counts []int // of each group's items
	Inverse       []int // each item's group
}

// Distinct groups n items by their keys, in ascending order.
func Distinct[K any](n int, key func(i int) K, compare func(x, y K) int) Groups {
	type item struct {
		key K
		at  int
	}
	items := make([]item, n)
	for i := range items {
		items[i] = item{key(i), i}
	}
	slices.SortFunc(items, func(x, y item) int { return compare(x.key, y.key) })
	g := Groups{Inverse: make([]int, n)}
	for i, it := range items {
		if i == 0 || compare(items[i-1].key, it.key) != 0 {
			g.First, g.Counts = append(g.First, it.at), append(g.Counts, 0)
		}
		last := len(g.First) - 1
		g.First[last], g.Inverse[it.at] = min(g.First[last], it.at), last
		g.Counts[last]++
	}
	return g
}

// InOrderOfAppearance renumbers the groups by their first items.
func (g Groups) InOrderOfAppearance() Groups {
	return Distinct(len(g.Inverse), func(i int) int { return g.First[g.Inverse[i]] }, cmp.Compare[int])
}
