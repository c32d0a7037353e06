package onnx

import (
	"errors"
	"maps"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
)

// Symbolic sizes with guards, as in TorchDynamo, but with no algebra: the operators' own code is the only formula.
//
// A walk computes each size at a few sample points of its bucket, and takes two sizes that agree at all of them to be one
// symbol. That is only a guess, so the walk also records each computation on sizes. A run replays those at its true
// sizes, and may use the trace only if every symbol then gets a single value, which fits the room that it was given.

// samples is the number of points. The first has each free size at its greatest, and the second at its least.
const samples = 6

// series is an integer at each sample point, and so the name of a symbol. If they are all equal it is a constant.
type series [samples]int

func constant(n int) (s series) {
	for i := range s {
		s[i] = n
	}
	return s
}

func constantsOf(list []int) []series {
	all := make([]series, len(list))
	for i, n := range list {
		all[i] = constant(n)
	}
	return all
}

func (s series) varies() bool { return s != constant(s[0]) }

func countVarying(list []series) (count int) {
	for _, s := range list {
		count += ints.Bit(s.varies())
	}
	return count
}

// mostOnDevice is the length of the vector of sizes that a trace takes as its last argument.
const mostOnDevice = 64

// sizeProgram is all that a trace has computed from its free sizes, and so all that it has assumed.
type sizeProgram struct {
	free     []series
	formulas []formula
	rooms    map[series]int // of each symbol that is the size of an axis
	onDevice []series       // the elements of the vector
}

// formula computes some sizes from others. It fails through [check] where the operator would.
type formula struct {
	in, out []series
	f       func(in []int) []int
}

// sizes gives each symbol its value in one run.
type sizes map[series]int

func (values sizes) of(s series) int {
	if !s.varies() {
		return s[0]
	}
	return values[s]
}

// assign is the guard: it fails if a constant or a symbol already has another value.
func (values sizes) assign(symbols []series, list []int) {
	provided(len(list) == len(symbols))
	for i, s := range symbols {
		if _, known := values[s]; !known && s.varies() {
			values[s] = list[i]
		}
		provided(values.of(s) == list[i])
	}
}

// bind replays the program for the given free sizes. It fails with errCannotPad if the trace does not hold for them.
func (p *sizeProgram) bind(free []int) (sizes, error) {
	values := make(sizes, len(p.free)+len(p.rooms))
	err := catch(func() {
		values.assign(p.free, free)
		var in []int
		for _, step := range p.formulas {
			in = in[:0]
			for _, s := range step.in {
				in = append(in, values.of(s))
			}
			values.assign(step.out, step.f(in))
		}
		for s, room := range p.rooms {
			provided(1 <= values[s] && values[s] <= room)
		}
	})
	if err != nil {
		return nil, errCannotPad
	}
	return values, nil
}

// appendVector adds the vector that the trace takes.
func (p *sizeProgram) appendVector(list []int64, values sizes) []int64 {
	for _, s := range p.onDevice {
		list = append(list, int64(values[s]))
	}
	return append(list, make([]int64, mostOnDevice-len(p.onDevice))...)
}

var errCannotPad = errors.New("it cannot be traced for several sizes at once")

// provided gives up the padded walk, or the binding of its sizes, unless ok.
func provided(ok bool) {
	if !ok {
		check(errCannotPad)
	}
}

// symbols is the state of a padded walk.
type symbols struct {
	*sizeProgram
	bucket *bucket
	vector *tensor             // the placeholder
	known  map[string][]series // the formulas' results, since layers repeat their arithmetic
	masks  map[axisMask]*tensor
	budget *budget
}

// record applies f at each sample point, and adds it to the program. The name and the inputs must determine its results,
// and it must hold on to nothing of the walk.
func (s *symbols) record(name string, in []series, f func(in []int) []int) []series {
	key := []byte(name)
	for _, x := range in {
		key = ints.AppendKey(key, x[:]...)
	}
	if out, ok := s.known[string(key)]; ok {
		return slices.Clone(out)
	}
	var out []series
	at := make([]int, len(in))
	for sample := range samples {
		for i, x := range in {
			at[i] = x[sample]
		}
		results := f(at)
		if sample == 0 {
			s.budget.spend(heapForNode+len(key)+8*samples*(len(in)+2*len(results)), "'s sizes")
			out = make([]series, len(results))
		}
		provided(len(results) == len(out))
		for i, n := range results {
			out[i][sample] = n
		}
	}
	if s.known[string(key)] = out; countVarying(in) > 0 {
		s.formulas = append(s.formulas, formula{in: slices.Clone(in), out: out, f: f})
	}
	return slices.Clone(out)
}

// sum adds sizes.
func (s *symbols) sum(terms ...series) series {
	return s.record("sum", terms, func(in []int) []int {
		total := 0
		for _, n := range in {
			total += n
		}
		return []int{total}
	})[0]
}

// less compares two sizes, and gives up unless the answer is always the same. Like room, it serves any walk.
func (f *frame) less(x, y series) bool {
	if !x.varies() && !y.varies() {
		return x[0] < y[0]
	}
	answer := f.symbols.record("less", []series{x, y}, func(in []int) []int { return []int{ints.Bit(in[0] < in[1])} })[0]
	provided(!answer.varies())
	return answer[0] == 1
}

// room is the size of an axis with its padding. Rules may take it that an axis is not all padding.
func (f *frame) room(extent series) int {
	if !extent.varies() {
		return extent[0]
	}
	s := f.symbols
	if s.rooms[extent] == 0 {
		provided(slices.Min(extent[:]) > 0)
		s.rooms[extent] = slices.Max(extent[:])
	}
	return s.rooms[extent]
}

func (f *frame) shapeFor(extents []series) []int {
	shape := make([]int, len(extents))
	for axis, extent := range extents {
		shape[axis] = f.room(extent)
	}
	return shape
}

// onDeviceSize returns a size as an Int64 scalar.
func (f *frame) onDeviceSize(size series) *tensor {
	if !size.varies() {
		return f.scope.Track(axle.Full(f.program.device, axle.Int64, size[0]))
	}
	s := f.symbols
	at := slices.Index(s.onDevice, size)
	if at < 0 {
		at, s.onDevice = len(s.onDevice), append(s.onDevice, size)
		provided(at < mostOnDevice)
	}
	return s.vector.Slice(0, at, at+1).Reshape()
}

// atTrueSizes records f, which sees the true shapes of the call's inputs and the elements of those on the host. Its call has
// no frame. It must be the same for every node of an op with that purpose.
func (c *call) atTrueSizes(purpose string, f func(c *call) []int) []series {
	key := ints.AppendKey([]byte(purpose+" "+c.operator.name), c.opset, len(c.attributes))
	for _, name := range slices.Sorted(maps.Keys(c.attributes)) {
		a := c.attributes[name]
		key = ints.AppendKey(append(append(key, name...), 0), a.ints...)
		key = appendTexts(append(key, hostValue(axle.Float64, a.floats).data...), a.texts)
	}
	var in []series
	like, node := make([]*value, len(c.args)), c.node
	for i, v := range c.args {
		if v == nil {
			key = ints.AppendKey(key)
			continue
		}
		like[i] = &value{dtype: v.dtype, shape: v.shape, data: v.data}
		if isTable(v) {
			like[i].padded, in = v.padded, append(in, v.padded.table...)
		} else if v.data == nil {
			in = append(in, extentsOf(v)...)
		}
		key = ints.AppendKey(key, int(v.dtype), len(v.data), ints.Bit(v.data == nil), ints.Bit(isTable(v)), len(v.shape))
		if v.data != nil || isTable(v) {
			key = append(ints.AppendKey(key, v.shape...), v.data...)
		}
	}
	return c.frame.symbols.record(string(key), in, func(in []int) []int {
		return f(&call{node: node, args: withSizes(like, in)})
	})
}

func appendTexts(key []byte, texts []string) []byte {
	for _, text := range texts {
		key = append(ints.AppendKey(key, len(text)), text...)
	}
	return ints.AppendKey(key)
}

// unreadable marks a value of which only the dtype and the shape are there.
var unreadable = new(padded)

// withSizes fills in the elements of each table and the shape of each tensor.
func withSizes(like []*value, in []int) []*value {
	args := slices.Clone(like)
	for i, v := range like {
		switch {
		case v == nil || v.data != nil:
		case isTable(v):
			count := len(v.padded.table)
			args[i], in = hostValue(v.dtype, in[:count], v.shape...), in[count:]
		default:
			rank := len(v.shape)
			args[i], in = &value{dtype: v.dtype, shape: slices.Clone(in[:rank]), padded: unreadable}, in[rank:]
		}
	}
	return args
}
