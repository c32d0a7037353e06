package onnx

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
)

// This file weighs the work that padding wastes against the traces that it saves. The choice depends only on the model,
// the device and the inputs' shapes, never on earlier runs, so that results repeat bit for bit.

// bucket is the sizes that one trace serves.
type bucket struct {
	free  []series // a run gives each its value
	rooms []int    // of each
	axes  []freeAxis

	mapped bool // each row of a Map will have its own sizes
}

// freeAxis is an axis of an input that is padded.
type freeAxis struct {
	input, axis int
	size        int // its place in bucket.free
	filling     filling
}

// span is the sizes from least to most.
type span struct{ least, most int }

func (s span) varies() bool { return s.least < s.most }

// add adds a free size, and returns its place. Its samples differ from those of the few sizes before it, and are both odd and even.
func (b *bucket) add(s span, room int) int {
	at := len(b.free)
	end := func(bit int) int { return []int{s.least, s.most}[at>>bit&1] }
	middle := s.least + ((s.most-s.least)/2+at)%(s.most-s.least+1)
	return b.addSeries(series{s.most, s.least, max(s.most-1, s.least), middle, end(0), end(1)}, room)
}

func (b *bucket) addSeries(s series, room int) int {
	b.free, b.rooms = append(b.free, s), append(b.rooms, room)
	return len(b.free) - 1
}

// pad adds an axis, unless its size is the same throughout the bucket.
func (b *bucket) pad(input, axis, size int, filled filling) {
	if b.free[size].varies() {
		b.axes = append(b.axes, freeAxis{input: input, axis: axis, size: size, filling: filled})
	}
}

func (b *bucket) appendKey(key []byte) []byte {
	key = ints.AppendKey(ints.AppendKey(key, ints.Bit(b.mapped), len(b.axes)), b.rooms...)
	for _, s := range b.free {
		key = ints.AppendKey(key, s[:]...)
	}
	for _, a := range b.axes {
		key = ints.AppendKey(key, a.input, a.axis, a.size)
	}
	return key
}

// spanInSteps returns the span of a size whose room is a multiple of step. Sizes 0 and 1 have traces of their own.
func spanInSteps(size, step int) span {
	if size < 2 {
		return span{size, size}
	}
	most := ints.RoundUp(size, step)
	return span{max(most-step+1, 2), most}
}

// octave is the greatest power of two below size.
func octave(size int) int { return ints.CeilPow2(size) / 2 }

// A caller whose sizes never change usually has round ones, and should not pay for masks.
const (
	roundLength = 64
	roundSide   = 16
	roundBatch  = 8

	mostExactBatch = 64   // batches come in few sizes, and all the work on a padded one is wasted
	fewTokensOnGPU = 1024 // up to here a GPU has units to spare for the padding
)

// spanOfBatch is for the first axis of an input.
func spanOfBatch(size int) span {
	if size <= mostExactBatch || size%roundBatch == 0 {
		return span{size, size}
	}
	return spanInSteps(size, max(octave(size)/16, roundBatch))
}

// spanOfLength is for any other axis. Steps are wide for a sequence on a CPU, whose matmuls skip the padding.
func (p *Program) spanOfLength(size, batch int) span {
	target := composite.Target(p.device)
	gpu := target != nil && target.GPU
	round, step := roundLength, max(octave(size)/4, 16)
	switch {
	case p.convolves:
		round, step = roundSide, max(octave(size)/(16>>ints.Bit(gpu)), 8)
	case gpu && batch*size > fewTokensOnGPU:
		step = max(octave(size)/8, 8)
	case target != nil && !gpu: // where a mask costs next to nothing
		return spanInSteps(size, step)
	}
	if size%round == 0 {
		return span{size, size}
	}
	return spanInSteps(size, step)
}

// The capacities of a cache grow in steps. Attention reads only the true tokens, so a wide step costs little but memory,
// and saves traces. Narrow ones double from the least capacity to a step, and then grow by that.
const (
	leastCapacity = 32
	shortestStep  = 16
	usualStep     = 128
	widestStep    = 1024

	mostPaddingOnCPU = 32 << 20 // bytes
	paddingOfMemory  = 128      // on a GPU, the padding may take one part in so many of the memory
	paddingOfWeights = 4        // and anywhere of the weights, in case some op does read it at each step
)

// steps returns the wide and the narrow step for caches that take so many bytes for each token. They may be the same.
func (p *Program) steps(tokenBytes int) (wide, narrow int) {
	most, narrow := p.memory/paddingOfMemory, usualStep
	if target := composite.Target(p.device); target != nil && !target.GPU {
		for most = mostPaddingOnCPU; narrow > shortestStep && int64(2*narrow*tokenBytes) > most; {
			narrow /= 2
		}
	}
	for wide = narrow; wide < widestStep && int64(2*wide*tokenBytes) <= min(most, p.weightBytes/paddingOfWeights); {
		wide *= 2
	}
	if wide <= usualStep {
		return narrow, narrow
	}
	return wide, narrow
}

// spanOfCache returns the span and the capacity of a cache that is about to get at most so many more tokens.
func spanOfCache(past, fresh, step int) (s span, capacity int) {
	total := past + fresh
	capacity = ints.RoundUp(total, step)
	previous := capacity - step
	if capacity == step && leastCapacity < step && step <= usualStep {
		capacity = max(ints.CeilPow2(total), leastCapacity)
		previous = capacity / 2 * ints.Bit(capacity > leastCapacity)
	}
	return span{max(previous+1-fresh, 1), capacity - fresh}, capacity
}

// The free sizes of a decoder's pass.
const (
	pastSize = iota
	freshSize
	totalSize
)

// decoderBucket pads the given caches, and the mask if there is one. A cache has room for the new tokens, so that it grows in place.
func (p *Program) decoderBucket(past, fresh span, caches []Cache) *bucket {
	b, capacity := new(bucket), past.most+fresh.most
	b.add(past, capacity)
	b.add(fresh, fresh.most)
	var total series
	for i := range total {
		total[i] = b.free[pastSize][i] + b.free[freshSize][i]
	}
	b.addSeries(total, capacity)
	for _, c := range caches {
		b.pad(c.Input, c.Axis, pastSize, zeros)
	}
	if mask := p.growth.mask; mask >= 0 {
		b.pad(mask, len(p.graph.inputs[mask].Shape)-1, totalSize, zeros)
	}
	return b
}

// placement is a bucket, with the values that a run gives its free sizes.
type placement struct {
	*bucket
	sizes []int
}

// place returns the buckets that may serve the inputs, the widest first.
func (p *Program) place(in []*tensor) (found []placement) {
	if caches, past, fresh := p.growth.measure(in); past > 0 {
		found = p.placeStep(in, caches, past, fresh)
	} else {
		found = []placement{p.placeFreeAxes(in)}
	}
	return slices.DeleteFunc(found, func(at placement) bool { return len(at.axes) == 0 })
}

// placeStep pads only what changes from step to step. Whatever an encoder gave would be copied at each.
// A model whose tables end before a wide capacity gets a narrow one. So does a batch, whose cache an op may have to rewrite.
func (p *Program) placeStep(in []*tensor, caches []Cache, past, fresh int) (found []placement) {
	tokenBytes, batch, exact := 0, 1, span{fresh, fresh}
	for _, c := range caches {
		tokenBytes += dtype.T(in[c.Input].DType()).Bytes(in[c.Input].Size() / past)
	}
	padded := exact
	if p.growth.tokens >= 0 {
		batch = in[p.growth.tokens].Dim(0)
		padded = p.spanOfLength(fresh, batch)
	}
	type choice struct {
		step   int
		tokens span
	}
	wide, narrow := p.steps(tokenBytes)
	if batch > 1 {
		wide = narrow
	}
	for _, c := range slices.Compact([]choice{{wide, padded}, {narrow, padded}, {narrow, exact}}) {
		cached, _ := spanOfCache(past, c.tokens.most, c.step)
		b := p.decoderBucket(cached, c.tokens, caches)
		if c.tokens.varies() {
			p.eachFreeAxis(in, func(input, axis int, isBatch bool) {
				isMask := input == p.growth.mask && axis == in[input].Rank()-1
				if !isBatch && !isMask && in[input].Dim(axis) == fresh {
					b.pad(input, axis, freshSize, zeros)
				}
			})
		}
		found = append(found, placement{b, []int{past, fresh, past + fresh}})
	}
	return found
}

// placeFreeAxes gives axes of one size one symbol, but keeps the batch apart.
func (p *Program) placeFreeAxes(in []*tensor) placement {
	at, batch := placement{bucket: new(bucket)}, 1
	var ofBatch []bool
	p.eachFreeAxis(in, func(input, axis int, isBatch bool) {
		size := in[input].Dim(axis)
		s := p.spanOfLength(size, batch)
		if isBatch {
			s, batch = spanOfBatch(size), size
		}
		if !s.varies() || isBatch && len(p.growth.caches) > 0 {
			return
		}
		free := 0
		for free < len(at.sizes) && (at.sizes[free] != size || ofBatch[free] != isBatch) {
			free++
		}
		if free == len(at.sizes) {
			at.add(s, s.most)
			at.sizes, ofBatch = append(at.sizes, size), append(ofBatch, isBatch)
		}
		at.pad(input, axis, free, zeros)
	})
	return at
}

// eachFreeAxis visits the axes whose size the file leaves open, but for those of caches and of inputs that cannot be padded.
func (p *Program) eachFreeAxis(in []*tensor, visit func(input, axis int, isBatch bool)) {
	for i, port := range p.graph.inputs {
		if p.growth.isCache[i] || in[i].Size() == 0 || in[i].DType().Bits() < 8 || in[i].Rank() != len(port.Shape) {
			continue
		}
		for axis, size := range port.Shape {
			if size < 0 {
				visit(i, axis, axis == 0 && !p.lengthNames[port.Symbols[0]])
			}
		}
	}
}

// lengthNames returns the names that the file gives to free sizes after an input's first.
func lengthNames(g *graph) map[string]bool {
	names := make(map[string]bool)
	for _, port := range g.inputs {
		for axis, name := range port.Symbols {
			names[name] = names[name] || axis > 0 && name != ""
		}
	}
	return names
}
