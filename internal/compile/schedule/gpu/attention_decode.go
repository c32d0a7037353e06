package gpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// Flash decoding, for a few rows and many keys, whose time is that of reading the keys and values.
// It uses no shared memory until the end. Each line of lanes takes keys of its own:
//
//	for each few of the line's keys:
//		load them and their values straight from memory
//		for each row: take the dot products across the line; online softmax; add the values
//	bring the lines' sums to one maximum, and add them up

// decoding is that kernel being written.
type decoding struct {
	*schedule.Attention
	*emit.Emitter
	hw    *hardware.Target
	block schedule.AttentionBlock

	lines, across int // lanes
	height        int // rows
	together      int // keys whose loads a line has in flight
	vec           int
	line, place   kernel.Value
}

// mostKeysUnsplit is the room of a cache that one large group reads sooner than a second launch could join its parts.
const mostKeysUnsplit = 1024

// decodesBriefly reports whether it is a step on a partly filled cache that leaves most of the device idle. Its time is then that
// of its launches, and of its longest chain of loads. So each row has a group of its own, which also computes its query.
func (t *target) decodesBriefly(a *graph.FlashAttrs) bool {
	hw := t.hw
	return a.Decodes() && a.HasLengths && 2*a.Batch*a.Rows <= hw.Units && !hw.Software && 2*hw.GroupLanes() <= hw.MaxLanes && hw.SharedBytes >= 32<<10
}

func (t *target) decode(a *schedule.Attention) {
	d := &decoding{Attention: a, hw: t.hw, height: a.DecodingHeight(), together: schedule.Ways}
	d.vec = t.hw.Costs.AccessBytes / a.Stage.Node.In[1].DType.Size()
	d.across = min(ints.CeilPow2(ints.CeilDiv(max(a.Features, a.Columns), max(d.vec, 8))), t.hw.Subgroup)
	d.lines = t.hw.GroupLanes() / d.across
	if t.hw.Software {
		d.lines, d.together = 2*t.hw.Subgroup/d.across, 1
	}
	brief := t.decodesBriefly(a.FlashAttrs)
	if brief {
		d.height = 1
	}
	if brief && a.Keys <= mostKeysUnsplit {
		d.lines *= 2
		a.SplitKeys(1, d.lines*d.together)
	} else {
		t.splitKeys(a, d.height, d.lines*d.together, 2)
	}

	d.Emitter = t.NewEmitter(a.Stage.Group, "attention", d.lines*d.across)
	d.block = a.Block(d.Emitter, d.height)
	d.write()
	t.Launch(d.Emitter, d.block.Groups, a.Flops())
}

// ownElements returns the lane's vectors of a line of the given length.
func (d *decoding) ownElements(read schedule.Reader, length int, line clamped) (elements []kernel.Value) {
	s := lineSource{read: read, length: length, padded: ints.RoundUp(length, d.across*d.vec)}
	for first := 0; first < length; first += d.across * d.vec {
		elements = append(elements, s.vector(d.Emitter, d.block.Batch, line, d.Add(d.Mul(d.place, d.Fixed(d.vec)), d.Fixed(first)), d.vec)...)
	}
	return elements
}

// decodedRow is what a lane has of one query row.
type decodedRow struct {
	clamped
	query []kernel.Value
	schedule.OnlineSoftmax
}

func (d *decoding) write() {
	e := d.Emitter
	d.line, d.place = d.SplitBits(d.Lane(), d.across)
	rows, end := make([]decodedRow, d.height), d.Size(d.Rows)
	for i := range rows {
		r := &rows[i]
		r.clamped = clamp(e, d.Add(d.block.Top, d.Fixed(i)), end, d.Rows, 1)
		r.query = d.ownElements(d.ReadQuery, d.Features, clamped{at: r.at})
		r.RowMax, r.RowSums = d.B.Var(d.Lowest(e)), d.ZeroSums(d.SumType, 1)
		r.Weighted = d.ZeroSums(d.SumType, ints.RoundUp(d.Columns, d.across*d.vec)/d.across)
	}
	d.B.For(d.block.From, d.block.To, d.Fixed(d.lines*d.together), func(from kernel.Value) { d.takeKeys(rows, from) })
	d.joinLines(rows)
}

// takeKeys adds the line's next few keys to each row.
func (d *decoding) takeKeys(rows []decodedRow, from kernel.Value) {
	b, e := d.B, d.Emitter
	at, keys, values := make([]clamped, d.together), make([][]kernel.Value, d.together), make([][]kernel.Value, d.together)
	for j := range at {
		at[j] = clamp(e, d.Add(d.Add(from, d.line), d.Fixed(j*d.lines)), d.block.To, d.Keys, 1)
		keys[j], values[j] = d.ownElements(d.ReadKey, d.Features, clamped{at: at[j].at}), d.ownElements(d.ReadValue, d.Columns, at[j])
	}
	for _, r := range rows {
		scores := make([]kernel.Value, d.together)
		for j, key := range keys {
			dot := d.Literal(d.SumType, 0)
			for f, x := range key {
				dot = d.MultiplyAdd(r.query[f], x, dot)
			}
			score := d.Score(e, d.block.Batch, r.at[0], at[j].at[0], kernel.None, d.ReduceLanes(graph.Sum, dot, 1, d.across))
			scores[j] = b.Select(at[j].exists, score, d.Lowest(e))
		}
		newMax := schedule.MaxWith(e, kernel.Max, b.Get(r.RowMax), scores...)
		for j, weight := range d.TakeScores(e, r.OnlineSoftmax, newMax, scores, d.Weigh) {
			for c, sum := range r.Weighted {
				d.AddProduct(sum, weight, values[j][c])
			}
		}
	}
}

// joinLines brings the lines' sums to one maximum, adds them up and stores them.
func (d *decoding) joinLines(rows []decodedRow) {
	const sumsAtOnce = 9 // which bounds the shared memory
	e := d.Emitter
	ofMaxima := schedule.GroupReducer{Along: d.lines, Beside: d.across, Subgroup: d.hw.Subgroup, Serial: true}
	ofSums := ofMaxima
	maxima := make([]kernel.Value, len(rows))
	for i, r := range rows {
		maxima[i] = d.B.Get(r.RowMax)
	}
	firstLine := d.Equal(d.line, d.Fixed(0))
	for i, rowMax := range ofMaxima.Reduce(e, graph.Max, maxima) {
		r := rows[i]
		d.RaiseMax(e, r.OnlineSoftmax, rowMax)
		sums := d.GetAll(slices.Concat(r.Weighted, r.RowSums))
		for some := range slices.Chunk(sums, sumsAtOnce) {
			ofSums.Reduce(e, graph.Sum, some)
		}
		guard, columns := d.Both(r.exists, firstLine), laneColumns{Attention: d.Attention, place: d.place, across: d.across, vec: d.vec}
		result := schedule.AttentionRow{Row: r.at[0], RowMax: rowMax, RowSum: sums[len(r.Weighted)]}
		result.Columns, result.Weighted = columns.locate(e, guard, sums[:len(r.Weighted)])
		result.First = d.Both(guard, d.Equal(d.place, d.Fixed(0)))
		d.Attention.Store(e, d.block, result)
	}
}
