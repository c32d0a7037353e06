package device

import (
	"context"
	"fmt"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/plan"
)

// flow is a loaded plan.Flow: loops and branches that the host drives, replaying a program for each stretch.
type flow struct {
	*plan.Flow
	device *planned
	parts  [][]Program // for each act: its plan, its loop's body, or its branches
}

func (d *planned) compileFlow(ctx context.Context, g *graph.Graph) (Program, error) {
	f, err := plan.BuildFlow(ctx, g, d.backend.Target(), d.options)
	if err != nil {
		return nil, err
	}
	if d.debug != nil {
		_, _ = fmt.Fprintln(d.debug, f)
	}
	return d.loadFlow(ctx, f)
}

func (d *planned) loadFlow(ctx context.Context, pf *plan.Flow) (_ Program, err error) {
	f := &flow{Flow: pf, device: d, parts: make([][]Program, len(pf.Acts))}
	keep := func(act int, p Program, failure error) {
		if err = failure; err == nil {
			f.parts[act] = append(f.parts[act], p)
		}
	}
	for i, act := range pf.Acts {
		if act.Plan != nil && err == nil {
			p, err := d.load(ctx, act.Plan)
			keep(i, p, err)
		}
		for _, body := range act.Bodies {
			if err == nil {
				p, err := d.loadFlow(ctx, body)
				keep(i, p, err)
			}
		}
	}
	if err != nil {
		f.Release()
		return nil, err
	}
	return f, nil
}

func (f *flow) Release() {
	for _, p := range slices.Concat(f.parts...) {
		p.Release()
	}
}

// run stores a new buffer in each element of out. Whether or not it fails, it frees the inputs
// that are given to it, and may overwrite them.
func (f *flow) run(ctx context.Context, in []Buffer, given []bool, out []Buffer) error {
	values, owned := make([]Buffer, f.Values), make([]bool, f.Values)
	copy(values, in)
	copy(owned, given)
	defer func() { f.free(values, owned) }()
	for i, act := range f.Acts {
		args, spare, results := make([]Buffer, len(act.In)), make([]bool, len(act.In)), make([]Buffer, len(act.Out))
		for j, v := range act.In {
			if args[j] = values[v]; owned[v] && act.Last[j] {
				spare[j], owned[v] = true, false
			}
		}
		if err := f.perform(ctx, i, args, spare, results); err != nil {
			return err
		}
		for j, v := range act.Out {
			values[v], owned[v] = results[j], true
		}
		for _, v := range act.Dead {
			if owned[v] {
				f.device.Free(values[v])
				owned[v] = false
			}
		}
	}
	for i, v := range f.Outputs {
		out[i], owned[v] = values[v], false
	}
	return nil
}

func (f *flow) free(buffers []Buffer, owned []bool) {
	for i, b := range buffers {
		if owned[i] {
			f.device.Free(b)
		}
	}
}

// perform is run for one act.
func (f *flow) perform(ctx context.Context, i int, in []Buffer, given []bool, out []Buffer) error {
	act, parts := &f.Acts[i], f.parts[i]
	switch len(act.Bodies) {
	case 1:
		return f.loop(ctx, act.Trips, parts[0].(*flow), in, given, out)
	case 2:
		yes, err := f.truth(ctx, in[0])
		if err != nil {
			f.free(in, given)
			return err
		}
		if f.free(in[:1], given); !yes {
			parts = parts[1:]
		}
		return parts[0].(*flow).run(ctx, in[1:], given[1:], out)
	}
	err := f.device.Launch(ctx, parts[0], in, given, out)
	for j, b := range in {
		given[j] = given[j] && (err != nil || !slices.Contains(out, b))
	}
	f.free(in, given)
	return err
}

// loop is perform for a While, whose state is always given. With a known number of trips, it never waits.
func (f *flow) loop(ctx context.Context, trips int, body *flow, in []Buffer, given []bool, out []Buffer) (err error) {
	state := in[:len(out)]
	defer f.free(in[len(out):], given[len(out):])
	for trip := 0; ; trip++ {
		going := trip < trips
		if trips < 0 {
			going, err = f.truth(ctx, state[0])
		}
		if err != nil {
			f.free(state, given)
			return err
		}
		if !going {
			copy(out, state)
			return nil
		}
		if err := body.run(ctx, in, given[:len(out)], out); err != nil {
			return err
		}
		copy(state, out)
	}
}

func (f *flow) truth(ctx context.Context, b Buffer) (bool, error) {
	value := []byte{0}
	err := f.device.Download(ctx, []Read{{Src: b, Dst: value}})
	return value[0] != 0, err
}
