package qnn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native/qnnapi"
)

// Graph is one model of a context.
type Graph struct {
	life     *life
	context  *Context // keeps it from the collector
	executor *executor
	info     qnnapi.GraphInfo
}

// executor is shared by all the Graph values of one name in a context, since QNN gives them one handle.
type executor struct {
	native *qnnapi.Graph
	turn   chan struct{} // full during an execution; a mutex could not be waited for with a context
}

// Info describes the graph, also once it is closed.
func (g *Graph) Info() GraphInfo { return describeGraph(g.info) }

// Execute runs the graph on raw bytes, in the order and of exactly the sizes that Info gives. QNN reads in and writes
// out where they are. If out is nil, or holds a nil, the missing buffers are allocated. It returns the outputs.
//
// If ctx ends while the call waits for its turn, it gives up. An execution that has begun runs to its end.
func (g *Graph) Execute(ctx context.Context, in, out [][]byte) ([][]byte, error) {
	out, err := g.execute(ctx, in, out)
	return out, g.failed(err)
}

func (g *Graph) failed(err error) error {
	if err == nil {
		return nil
	}
	count(func() { stats.Errors++ })
	return failed(fmt.Sprintf("execute QNN graph %q", g.info.Name), err)
}

func (g *Graph) execute(ctx context.Context, in, out [][]byte) ([][]byte, error) {
	if err := g.ready(ctx); err != nil {
		return nil, err
	}
	if err := checkBuffers("input", g.info.Inputs, in); err != nil {
		return nil, err
	}
	out = withOutputs(g.info.Outputs, out)
	if err := checkBuffers("output", g.info.Outputs, out); err != nil {
		return nil, err
	}
	// The turn comes first, so that Close waits for one execution and not for a queue of them.
	select {
	case g.executor.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-g.executor.turn }()
	if err := g.life.enter(); err != nil {
		return nil, err
	}
	defer g.life.leave(g)
	took, err := g.executor.native.Execute(in, out)
	count(func() {
		stats.Executions++
		stats.TotalTime += took
		stats.LastTime = took
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}

func (g *Graph) ready(ctx context.Context) error {
	if ctx == nil {
		return errors.New("the context.Context is nil")
	}
	if err := g.life.check(); err != nil {
		return err
	}
	return ctx.Err()
}

// withOutputs allocates the buffers that are missing, and leaves the caller's slice as it is.
func withOutputs(want []qnnapi.TensorInfo, out [][]byte) [][]byte {
	switch {
	case out == nil:
		out = make([][]byte, len(want))
	case len(out) == len(want) && slices.ContainsFunc(out, func(b []byte) bool { return b == nil }):
		out = slices.Clone(out)
	default:
		return out
	}
	for i, b := range out {
		if b == nil {
			out[i] = make([]byte, want[i].Bytes)
		}
	}
	return out
}

func checkCount(side string, want []qnnapi.TensorInfo, got int) error {
	if got == len(want) {
		return nil
	}
	var names []string
	for _, t := range want {
		names = append(names, fmt.Sprintf("%q %v%v", t.Name, t.DType, t.Shape))
	}
	return fault.New(fault.ErrShape, "got %d %ss; the graph has %d: %s", got, side, len(want), strings.Join(names, ", "))
}

func checkBuffers(side string, want []qnnapi.TensorInfo, got [][]byte) error {
	if err := checkCount(side, want, len(got)); err != nil {
		return err
	}
	for i := range want {
		if t := &want[i]; len(got[i]) != t.Bytes {
			return fault.New(fault.ErrShape, "%s %q has %d bytes; %v%v takes %d", side, t.Name, len(got[i]), t.DType, t.Shape, t.Bytes)
		}
	}
	return nil
}

// Closed reports whether the graph, its context or its runtime has been closed.
func (g *Graph) Closed() bool { return g.life.check() != nil }

// Close waits for the execution in flight. QNN frees a graph's memory only with its context.
func (g *Graph) Close() error { return g.life.close() }
