package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/multicore"
)

// recordProgram runs p, and writes the plans of each graph that it compiles.
func recordProgram(ctx context.Context, w io.Writer, p program, planners []*planner) error {
	host, err := cpu.Open(false, device.Config{Logger: slog.Default()})
	if err != nil {
		return err
	}
	r := &recorder{Planned: host.(device.Planned)}
	if !p.needsResults {
		r.Planned = idle{r.Planned}
	}
	d := bridge.NewDevice(lazy.NewDevice(r))
	if err := errors.Join(p.run(ctx, d), d.Close()); err != nil {
		return err
	}
	for i, g := range r.graphs {
		texts := make([]string, len(planners))
		multicore.Each(len(planners), func(j int) { texts[j] = planners[j].describe(ctx, g) })
		for j, text := range texts {
			if _, err := fmt.Fprintf(w, "%s%s, graph %d, on %s\n%s", heading, p.name, i, planners[j].name, text); err != nil {
				return err
			}
		}
	}
	return nil
}

// recorder is a device that keeps the graphs that it is asked to compile. A program must compile them one at a time.
type recorder struct {
	device.Planned
	graphs []*graph.Graph
}

func (r *recorder) Compile(ctx context.Context, g *graph.Graph) (device.Program, error) {
	r.graphs = append(r.graphs, g)
	return r.Planned.Compile(ctx, g)
}

// Target is the same on every machine, since a few ops choose their form by it.
func (r *recorder) Target() *hardware.Target { return frontEndTarget }

// idle is a device that holds and computes nothing, so that programs of any size cost only their tracing. It reads as zeros.
type idle struct{ device.Planned }

// nothing is idle's buffer and program. It has a size, so that each has an address of its own.
type nothing struct{ _ byte }

func (*nothing) Release() {}

func (idle) Upload(dtype.T, []int, []byte) (device.Buffer, error)          { return new(nothing), nil }
func (idle) Compile(context.Context, *graph.Graph) (device.Program, error) { return new(nothing), nil }
func (idle) Free(device.Buffer)                                            {}

// Info gives the same memory on every machine, since that decides when pending work is started.
func (idle) Info() device.Info {
	return device.Info{Spec: "idle", Memory: 1 << 40, MaxAllocation: 1 << 40, DTypes: dtype.All()}
}

func (idle) Download(_ context.Context, reads []device.Read) error {
	for _, r := range reads {
		clear(r.Dst)
	}
	return nil
}

func (idle) Launch(_ context.Context, _ device.Program, _ []device.Buffer, _ []bool, out []device.Buffer) error {
	for i := range out {
		out[i] = new(nothing)
	}
	return nil
}
