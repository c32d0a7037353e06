// Package schedule lays out the loops that compute each fused group. It has what the schedules of all targets share,
// and the Target interface. Packages cpu, gpu and loop implement that.
package schedule

import (
	"context"
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/pass"
)

// Target has the schedules for one kind of hardware. Each method adds the launches for a group to the Scheduler.
type Target interface {
	fuse.Policy
	Style() emit.Style

	// Sweep calls body for all of a sweep's positions. The schedules that suit every target are written with it.
	Sweep(g *fuse.Group, s Sweep, body Body)

	Copy(dst, src *memory.Buffer, constant bool)
	Pointwise(g *fuse.Group)
	Reduce(r Reduction)
	MatMul(mm *MatMul)
	Attention(a *Attention)
	PrefixSum(g *fuse.Group)
	Scatter(g *fuse.Group)
}

// Options adjusts scheduling.
type Options struct {
	Tuner      Tuner // if nil, the likeliest schedule is taken
	TunedFlops int   // the least work that is given to it
	Memo       *Memo // may be nil
}

// Scheduler turns the groups of a program into launches. A Target embeds it, and so has its Copy and part of its fuse.Policy by default.
type Scheduler struct {
	*fuse.Program // set once its stages are found, for which the Target is the policy

	Hardware *hardware.Target
	Target   Target
	Launches []memory.Launch

	ctx     context.Context
	options Options
}

// New returns a Scheduler whose Target newTarget makes. It stops as pass.StopIfDone does.
func New(ctx context.Context, hw *hardware.Target, o Options, newTarget func(*Scheduler) Target) *Scheduler {
	s := &Scheduler{Hardware: hw, ctx: ctx, options: o}
	s.Target = newTarget(s)
	return s
}

// Run schedules all the groups of p, which was made of g.
func (s *Scheduler) Run(p *fuse.Program, g *graph.Graph) *memory.Program {
	s.Program = p
	var external []*memory.Buffer
	var copies []memory.Launch // for each output that is a Param, or that repeats an earlier one
	for _, n := range slices.Concat(g.Params, g.Outputs) {
		buf := memory.NewBuffer(n.DType, n.Size())
		external = append(external, buf)
		switch stage := p.StageOf(n); {
		case stage == nil:
		case stage.Buffer == nil:
			stage.Buffer = buf
		default:
			copies = append(copies, memory.Copy(buf, stage.Buffer, false))
		}
	}
	for _, group := range p.Groups {
		pass.StopIfDone(s.ctx)
		s.Allocate(group)
		switch {
		case group.Kind == fuse.External:
			s.external(group)
		case group.Kind == fuse.Words:
			stage := group.Stages[0]
			stage.Buffer = stage.Reads[0].From.Buffer.As(stage.Node.DType)
		case s.options.Memo == nil:
			s.scheduleAnew(group)
		default:
			s.scheduleByMemo(group)
		}
	}
	inputs := len(g.Params)
	return &memory.Program{Launches: append(s.Launches, copies...), Inputs: external[:inputs], Outputs: external[inputs:]}
}

func (s *Scheduler) scheduleAnew(g *fuse.Group) {
	first := len(s.Launches)
	s.Dispatch(g)
	// An index can be larger than any node: attention stores no scores, but a mask may need one's place among them all.
	if g.MaxIndex >= emit.WideIndex && !emit.IsWide(g) {
		s.Launches, g.Stages[0].Extent = s.Launches[:first], g.MaxIndex
		s.Dispatch(g)
	}
}

// Dispatch gives an allocated group to the Target's schedule for its kind.
func (s *Scheduler) Dispatch(g *fuse.Group) {
	switch g.Kind {
	case fuse.Pointwise:
		s.Target.Pointwise(g)
	case fuse.Reduction:
		s.reduce(g)
	case fuse.MatMul:
		s.Target.MatMul(newMatMul(g))
	case fuse.Attention:
		if g.Stages[0].Node.Op == graph.FlashGrad {
			s.attentionGrad(g)
		} else {
			s.attention(g)
		}
	case fuse.PrefixSum:
		s.Target.PrefixSum(g)
	case fuse.Sort:
		s.sort(g)
	case fuse.Fourier:
		s.fourier(g)
	case fuse.Scatter:
		s.Target.Scatter(g)
	case fuse.Assembly:
		s.Assemble(g)
	}
}

// NewEmitter starts a kernel for g, whose groups have the given number of lanes.
func (s *Scheduler) NewEmitter(g *fuse.Group, name string, lanes int) *emit.Emitter {
	return emit.New(s.Program, g, s.Target.Style(), name, lanes)
}

// Finish returns an emitter's launch, with its label. flops is the arithmetic of all its groups.
func (s *Scheduler) Finish(e *emit.Emitter, groups, flops int) memory.Launch {
	l := e.Finish(groups, flops)
	l.Label, l.DType = s.Label(e.Group, l.Label)
	return l
}

// Launch finishes an emitter's launch and adds it.
func (s *Scheduler) Launch(e *emit.Emitter, groups, flops int) {
	s.Launches = append(s.Launches, s.Finish(e, groups, flops))
}

// Copy adds a launch that copies src to dst.
func (s *Scheduler) Copy(dst, src *memory.Buffer, constant bool) {
	s.Launches = append(s.Launches, memory.Copy(dst, src, constant))
}

// StaysPointwise implements fuse.Policy.
func (*Scheduler) StaysPointwise(*fuse.Group) bool { return false }

// LaunchesGroups implements fuse.Policy.
func (*Scheduler) LaunchesGroups() bool { return true }
