// Package subset picks elements on the host, for the ops whose result's size depends on values.
package subset

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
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
	found, at := 0, 0
	// A branch on each flag would be mispredicted half the time. One on the bits of a word is, once.
	for ; at+64 <= len(flags); at += 64 {
		set := bitsOf((*[64]byte)(flags[at:]))
		room := places[found:][:bits.OnesCount64(set)]
		for i := range room {
			room[i] = T(first + at + bits.TrailingZeros64(set))
			set &= set - 1
		}
		found += len(room)
	}
	for ; found < len(places); at++ {
		places[found] = T(first + at)
		found += (int(flags[at]) + 255) >> 8
	}
}

// bitsOf has a bit for each flag that is not zero.
func bitsOf(flags *[64]byte) (set uint64) {
	const low, gather = 0x7f7f7f7f7f7f7f7f, 0x0002040810204081 // the product has each byte's top bit in its own top byte
	for i := 0; i < len(flags); i += 8 {
		word := binary.LittleEndian.Uint64(flags[i:])
		set = set>>8 | ((word&low+low|word)&^low*gather)&(0xff<<56)
	}
	return set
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
		start := line * length
		for _, place := range places[from:] {
			if place-start >= length {
				break
			}
			places[to] = place - start
			to++
		}
		for axis, size := range slices.Backward(shape[:last]) {
			run := rows[axis][from:to]
			run[0] = line % T(size)
			for filled := 1; filled < len(run); filled *= 2 {
				copy(run[filled:], run[:filled])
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
