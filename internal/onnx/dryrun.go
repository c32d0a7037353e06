package onnx

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/ops/composite"
)

// A dry run is shape and dtype inference at load time: a walk of the graph on placeholders, which computes nothing. It
// reports early the errors that every run would hit. A symbolic dimension is guessed to be 1, and for a node that
// depends on a guess it reports only the errors that no size could fix. A node that fails in any other way, or needs
// values, is skipped with all that depends on it.

// mostDryRunNodes is the number of nodes after which a dry run stops, and leaves the rest to the first run.
const mostDryRunNodes = 1 << 15

func (p *Program) dryRun(ctx context.Context) {
	f := p.newFrame(ctx, true)
	defer f.scope.Close()
	f.isDryRun = true

	// The first placeholder only gives the trace a device.
	like, guessed := []*tensor{f.scope.Track(axle.Full(p.device, axle.Bool, false))}, make(map[string]bool)
	var names []string
	for _, port := range p.graph.inputs {
		shape := slices.Clone(port.Shape)
		guessed[port.Name] = shape == nil || slices.Contains(shape, -1)
		for i, n := range shape {
			if n < 0 {
				shape[i] = 1
			}
		}
		if x := like[0].Cast(port.DType()).BroadcastTo(shape...); composite.Unusable(x) == nil {
			like, names = append(like, x), append(names, port.Name)
		}
	}
	for _, port := range p.graph.defaults {
		guessed[port.Name] = true
	}
	var err error
	trace, _ := bridge.Trace("ONNX", axle.Func(func(in ...*tensor) []*tensor {
		err = catch(func() {
			f.bindWeights(p.graph)
			for i, name := range names {
				f.names[name] = tensorValue(in[1+i])
			}
			f.dryRunNodes(guessed)
		})
		return nil
	}), like)
	if trace != nil {
		trace.Close()
	}
	check(err)
}

func (f *frame) dryRunNodes(guessed map[string]bool) {
	for _, n := range f.program.graph.nodes {
		reads := n.reads()
		if slices.ContainsFunc(reads, func(name string) bool { return name != "" && f.names[name] == nil }) {
			continue
		}
		f.guessing = slices.ContainsFunc(reads, func(name string) bool { return guessed[name] })
		err := catch(func() { f.visit(n) })
		check(f.ctx.Err())
		if f.steps > mostDryRunNodes {
			return
		}
		certain := !f.guessing || errors.Is(err, axle.ErrDType) || errors.Is(err, axle.ErrUnsupported)
		if certain && !errors.Is(err, errNeedsValues) {
			check(err)
		}
		for _, name := range n.outputs {
			guessed[name] = f.guessing && name != ""
		}
	}
}
