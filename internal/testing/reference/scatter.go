package reference

import "slices"

// scatter combines each element with the updates that Take would get from its place. The indices are all known.
func (a *Array) scatter(indices, updates *Array, axis int, combine func(line *Array) *Array) *Array {
	places := a.machine.Arange(i64, len(a.data)).Reshape(a.shape...).Take(indices, axis)
	updates = updates.BroadcastTo(places.shape...)
	arrivals := make([][]element, len(a.data))
	for i, place := range places.data {
		arrivals[place.n] = append(arrivals[place.n], updates.data[i])
	}
	return a.machine.tabulate(a.dtype, a.shape, func(i int) element {
		if arrivals[i] == nil {
			return a.data[i]
		}
		line := slices.Insert(arrivals[i], 0, a.data[i])
		return combine(&Array{a.machine, a.dtype, []int{len(line)}, line}).data[0]
	})
}

// ScatterAdd adds each update to the place that Take would get it from: in order, if the machine promises that.
func (a *Array) ScatterAdd(indices, updates *Array, axis int) *Array {
	if !a.machine.ScattersInOrder {
		return a.scatter(indices, updates, axis, func(line *Array) *Array { return line.Sum() })
	}
	return a.scatter(indices, updates, axis, func(line *Array) *Array {
		sum := line.Slice(0, 0, 1)
		for i := 1; i < line.Size(); i++ {
			sum = sum.Add(&Array{a.machine, a.dtype, nil, line.data[i:][:1]})
		}
		return sum
	})
}

// Scatter keeps the last update of each place.
func (a *Array) Scatter(indices, updates *Array, axis int) *Array {
	return a.scatter(indices, updates, axis, func(line *Array) *Array { return line.Slice(0, line.Size()-1, line.Size()) })
}

// ScatterMax keeps the largest of each element and its updates.
func (a *Array) ScatterMax(indices, updates *Array, axis int) *Array {
	return a.scatter(indices, updates, axis, func(line *Array) *Array { return line.Max() })
}

// ScatterMin keeps the smallest of each element and its updates.
func (a *Array) ScatterMin(indices, updates *Array, axis int) *Array {
	return a.scatter(indices, updates, axis, func(line *Array) *Array { return line.Min() })
}
