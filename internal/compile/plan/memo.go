package plan

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/lru"
)

// Memo remembers how groups were scheduled for one target. A model's layers repeat a few groups, and
// most of a decoder's are the same for every length of its cache. It is safe for concurrent use.
//
// So a schedule may depend only on what describe encodes, and may have no effect but its launches.
type Memo struct {
	mu     sync.Mutex
	groups *lru.Cache[string, *scheduled]
}

const rememberedGroups = 256

// NewMemo returns an empty Memo.
func NewMemo() *Memo { return &Memo{groups: lru.New[string, *scheduled](rememberedGroups, nil)} }

// scheduled is a group's launches, on stand-ins for its buffers and then for its temporaries.
type scheduled struct {
	launches []launch
	buffers  []*buffer
}

// scheduleOnce adds the launches of a group, which it schedules unless the memo has one like it.
func (p *planner) scheduleOnce(g *group) {
	memo := p.options.Memo
	if memo == nil {
		p.schedule(g)
		return
	}
	graph.StopIfDone(p.ctx)
	p.allocate(g)
	key, buffers := p.describe(g)
	memo.mu.Lock()
	known, ok := memo.groups.Get(key)
	memo.mu.Unlock()
	if ok {
		p.launches = append(p.launches, known.on(buffers).launches...)
		return
	}

	first := len(p.launches)
	p.schedule(g)
	made := scheduled{p.launches[first:], buffers}
	listed := made.places()
	for _, l := range made.launches {
		for _, b := range l.buffers {
			if _, ok := listed[b]; !ok {
				listed[b], made.buffers = len(made.buffers), append(made.buffers, b)
			}
		}
	}
	known = made.on(nil)
	memo.mu.Lock()
	defer memo.mu.Unlock()
	memo.groups.Put(key, known)
}

// places gives the first place of each buffer, of which a kernel may have thousands.
func (s *scheduled) places() map[*buffer]int {
	places := make(map[*buffer]int, len(s.buffers))
	for i, b := range slices.Backward(s.buffers) {
		places[b] = i
	}
	return places
}

// on returns a copy that uses the given buffers for the first of its own, and new ones for the rest.
func (s *scheduled) on(buffers []*buffer) *scheduled {
	for _, b := range s.buffers[len(buffers):] {
		buffers = append(buffers, new(*b))
	}
	places := s.places()
	moved := func(b *buffer) *buffer { return buffers[places[b]] }
	launches := slices.Clone(s.launches)
	for i := range launches {
		l := &launches[i]
		l.buffers, l.overwrites = slices.Clone(l.buffers), slices.Clone(l.overwrites)
		for j, b := range l.buffers {
			l.buffers[j] = moved(b)
		}
		for j, pair := range l.overwrites {
			l.overwrites[j] = [2]*buffer{moved(pair[0]), moved(pair[1])}
		}
	}
	return &scheduled{launches, buffers}
}

// describe encodes a group's expressions, down to the outlines of the stages that it reads, and lists its buffers.
func (p *planner) describe(g *group) (key string, buffers []*buffer) {
	text, ids := make([]byte, 0, 512), make(map[*graph.Node]int, 32)
	var visit func(n *graph.Node)
	visit = func(n *graph.Node) {
		if _, seen := ids[n]; seen {
			return
		}
		s := p.stageOf[n]
		if s != nil && s.group != g {
			text = appendOutline(append(text, 0), n)
		} else {
			for _, in := range n.In {
				visit(in)
			}
			text = n.AppendKey(append(text, 1), ids)
		}
		if ids[n] = len(ids); n.Op == graph.Attend && s.group == g {
			text = append(text, p.attentions[n.Index].key()...)
		}
		if s == nil {
			return
		}
		text = append(text, 2, bit(s.once), bit(s.buf != nil), bit(g.verbatim[s.buf]))
		if s.group == g {
			text = binary.AppendUvarint(append(text, bit(s.output)), uint64(s.cost))
		}
		if s.buf != nil {
			buffers = append(buffers, s.buf)
		}
	}
	for _, s := range g.stages {
		visit(s.node)
	}
	return string(text), buffers
}

// appendOutline encodes all that a schedule may know of another group's stage: its type, its value if it is
// a constant, and the bounds of an integer.
func appendOutline(text []byte, n *graph.Node) []byte {
	text = append(n.AppendType(text), bit(isConst(n)))
	if isConst(n) {
		return binary.AppendUvarint(text, n.Bits)
	}
	if n.DType.IsInt() {
		s := spanOf(n, spanDepth)
		return binary.AppendUvarint(binary.AppendUvarint(text, math.Float64bits(s.low)), math.Float64bits(s.high))
	}
	return text
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
