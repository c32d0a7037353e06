package cpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
)

const (
	usualCachedRow  = 1 << 15 // elements for which costly values are cached between passes, unless a row needs more
	minCachedCost   = 12
	maxCachedStages = 4
	longRow         = 1 << 12 // from here on, one more copy of a row pushes the others out of the processor's cache
)

// rowCache holds costly stages' values along the current rows, from the pass that first computes them,
// so that a softmax takes each exponential once.
type rowCache struct {
	e      *emit.Emitter
	group  *fuse.Group
	length int // of each array
	passes int
	pass   int            // the current one, counted from 1
	spare  *memory.Buffer // unless nil, a result that can hold one stage's values until the last pass overwrites them
	stages []cachedStage
}

type cachedStage struct {
	*fuse.Stage
	pass  int
	in    *memory.Buffer // if nil, it is in array
	array kernel.MemID
}

func costly(s *fuse.Stage) bool { return s.Kind == fuse.Pointwise && s.Cost >= minCachedCost }

// spareResult picks rowCache.spare: a result of the last pass that has the type of a costly stage, and is not streamed.
func spareResult(r schedule.Reduction, passes []schedule.Pass, isStreamed func(*memory.Buffer) bool) *memory.Buffer {
	if r.Space.Length < longRow || len(passes) < 2 {
		return nil
	}
	for _, s := range passes[len(passes)-1].Elements {
		fits := func(cached *fuse.Stage) bool {
			return cached != s && costly(cached) && cached.Node.DType.Wide() == s.Buffer.DType
		}
		if !isStreamed(s.Buffer) && s.Buffer.DType.IsFloat() && slices.ContainsFunc(r.Stages, fits) {
			return s.Buffer
		}
	}
	return nil
}

// during takes a step in which costly stages are loaded if an earlier pass has cached them, and are cached
// if it computes them. What no later pass loads is dead code. slots are the segments' places in the arrays.
func (c *rowCache) during(segments []schedule.Segment, slots []kernel.Value, step func([]schedule.Segment)) {
	e := c.e
	for _, s := range c.stages {
		for i, segment := range segments {
			at, guard := segment.At[0], segment.Guard
			switch {
			case s.pass == c.pass:
			case s.in != nil:
				e.Supply(s.Node, at, guard, e.Load(s.in, at, guard))
			default:
				e.Supply(s.Node, at, guard, e.B.Load(s.array, slots[i], kernel.None))
			}
		}
	}
	step(segments)
	if c.pass == c.passes {
		return
	}
	for _, s := range c.group.Stages {
		for i, segment := range segments {
			x, computed := e.Known(s.Node, segment.At[0], segment.Guard)
			if !costly(s) || !computed {
				continue
			}
			switch cached := c.placeFor(s, x); {
			case cached == nil || cached.pass < c.pass:
			case cached.in != nil:
				e.Store(cached.in, segment.Run, x)
			default:
				e.B.Store(cached.array, slots[i], kernel.None, x)
			}
		}
	}
}

// placeFor returns where the values of s, such as x, are cached, or nil if there is no more room.
func (c *rowCache) placeFor(s *fuse.Stage, x kernel.Value) *cachedStage {
	if at := slices.IndexFunc(c.stages, func(other cachedStage) bool { return other.Stage == s }); at >= 0 {
		return &c.stages[at]
	}
	if len(c.stages) == maxCachedStages {
		return nil
	}
	cached, dt := cachedStage{Stage: s, pass: c.pass}, c.e.B.Type(x)
	if c.spare != nil && c.spare.DType == dt {
		cached.in, c.spare = c.spare, nil
	} else {
		cached.array = c.e.B.Declare(kernel.Mem{Space: kernel.Shared, Type: dt, Len: c.length})
	}
	c.stages = append(c.stages, cached)
	return &c.stages[len(c.stages)-1]
}
