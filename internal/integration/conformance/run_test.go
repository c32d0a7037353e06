package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
)

// mode is a way to run a program. All must give right answers.
type mode string

const (
	together  mode = "all outputs in one evaluation"
	closed    mode = "with all but the outputs closed first" // so that inputs may lend their memory
	separated mode = "each output in its own evaluation"     // so that later ones find some nodes evaluated
	stepwise  mode = "each op in its own evaluation"         // so that nothing fuses
	erratic   mode = "evaluating and closing along the way"
	jitted    mode = "under Jit"
	captured  mode = "under Jit, with all inputs but the first captured"
	mapped    mode = "as a row of a Map"
	scanned   mode = "as a step of a Scan"
	branched  mode = "as a branch of a Cond, in a row of a Map"
)

// run is one execution of part of a program.
type run struct {
	ctx     context.Context
	mode    mode
	steps   []*value
	outputs []*value
	inputs  []*value
	handles []*axle.Tensor // all that is to be closed
}

func (p *program) newRun(ctx context.Context, m mode, outputs ...*value) *run {
	r := &run{ctx: ctx, mode: m, steps: p.needed(outputs...), outputs: outputs}
	r.inputs = slices.DeleteFunc(slices.Clone(r.steps), func(v *value) bool { return v.op != "" })
	return r
}

// upload copies an input to the device.
func (v *value) upload() *axle.Tensor {
	d, dt, data := v.program.device, v.dtype(), v.want.Bytes()
	if len(v.shape()) > 0 {
		return axle.FromBytes(d, dt, data, v.shape()...)
	}
	vector := axle.FromBytes(d, dt, data, 1)
	defer func() { _ = vector.Close() }()
	return vector.Reshape()
}

func (r *run) upload() (in []*axle.Tensor) {
	for _, v := range r.inputs {
		in = append(in, v.upload())
	}
	r.handles = append(r.handles, in...)
	return in
}

// apply is the program as a function of its inputs.
func (r *run) apply(in ...*axle.Tensor) (out []*axle.Tensor) {
	tensors := make([]*axle.Tensor, r.steps[len(r.steps)-1].id+1)
	for i, v := range r.inputs {
		tensors[v.id] = in[i]
	}
	for i, v := range r.steps {
		if v.op != "" {
			tensors[v.id] = v.onDevice(tensors)
			r.handles = append(r.handles, tensors[v.id])
		}
		// Reading the outputs reports an error of these evaluations again.
		if r.mode == stepwise {
			_ = axle.Eval(r.ctx, tensors[v.id])
		} else if luck := hash(fmt.Sprint(v.op, v.id)); r.mode == erratic && luck%3 == 0 {
			r.closeFinished(tensors, i)
			_ = axle.Eval(r.ctx, tensors[r.steps[max(i-int(luck/3%3), 0)].id])
		}
	}
	for _, v := range r.outputs {
		out = append(out, tensors[v.id])
	}
	return out
}

// closeFinished closes the tensors that are not outputs, and that no step after the given one uses.
func (r *run) closeFinished(tensors []*axle.Tensor, step int) {
	for _, v := range r.steps[:step] {
		uses := func(later *value) bool { return slices.Contains(later.args, any(v)) }
		if !slices.Contains(r.outputs, v) && !slices.ContainsFunc(r.steps[step+1:], uses) {
			_ = tensors[v.id].Close()
		}
	}
}

func (r *run) closeExcept(keep ...*axle.Tensor) (err error) {
	for _, x := range r.handles {
		if !slices.Contains(keep, x) {
			err = errors.Join(err, x.Close())
		}
	}
	return err
}

// jit calls the program under Jit twice, since the second call replays what the first recorded.
func (r *run) jit(in []*axle.Tensor) []*axle.Tensor {
	passed := len(in)
	if r.mode == captured {
		passed = min(passed, 1)
	}
	f := axle.Jit(func(args ...*axle.Tensor) []*axle.Tensor { return r.apply(slices.Concat(args, in[passed:])...) })
	first := f(in[:passed]...)
	_ = axle.Eval(r.ctx, first...) // the second call reports an error again
	out := f(r.upload()[:passed]...)
	r.handles = slices.Concat(r.handles, first, out)
	return out
}

// repeat runs the program three times under control flow, and returns the middle results.
// The other two times have zeros for every second input, and all three capture the rest.
func (r *run) repeat(in []*axle.Tensor) (out []*axle.Tensor) {
	d, scope := r.outputs[0].program.device, axle.NewScope()
	defer func() { _ = scope.Close() }()
	rows := list(scope.Track(axle.FromSlice(d, []bool{false, true, false})))
	for i := 0; i < len(in); i += 2 {
		zeros := scope.Track(axle.FromBytes(d, in[i].DType(), make([]byte, len(r.inputs[i].want.Bytes())), in[i].Size()))
		zeros = zeros.Reshape(in[i].Shape()...)
		rows = append(rows, axle.Stack(0, zeros, in[i], zeros))
	}
	body := func(row ...*axle.Tensor) []*axle.Tensor {
		all := slices.Clone(in)
		for i, x := range row[1:] {
			all[2*i] = x
		}
		return r.apply(all...)
	}
	switch r.mode {
	case mapped:
		out = axle.Map(body)(rows...)
	case scanned:
		_, out = axle.ScanRows(rows, func(_, row []*axle.Tensor) (_, out []*axle.Tensor) { return nil, body(row...) })
	default:
		out = axle.Map(func(row ...*axle.Tensor) []*axle.Tensor {
			return axle.Cond(row[0], body, func(...*axle.Tensor) []*axle.Tensor {
				return tabulate(len(r.outputs), func(i int) *axle.Tensor {
					return axle.Full(d, axle.Int8, 1, r.outputs[i].shape()...).Cast(r.outputs[i].dtype())
				})
			}, row...)
		})(rows...)
	}
	for i, x := range out {
		out[i] = scope.Keep(x.Slice(0, 1, 2).Squeeze(0))
	}
	r.handles = append(r.handles, out...)
	return out
}

// execute returns the outputs' tensors, which may not be evaluated yet.
func (r *run) execute() (out []*axle.Tensor, err error) {
	in := r.upload()
	switch r.mode {
	case jitted, captured:
		out = r.jit(in)
	case mapped, scanned, branched:
		out = r.repeat(in)
	default:
		out = r.apply(in...)
	}
	switch r.mode {
	case closed, jitted:
		err = r.closeExcept(out...)
	case separated:
		for _, x := range out {
			err = errors.Join(err, axle.Eval(r.ctx, x))
		}
	}
	return out, err
}

// faults runs the program and describes what is wrong with each output that is.
func (r *run) faults() (faults map[*value]string, err error) {
	defer func() { err = errors.Join(err, r.closeExcept()) }()
	out, err := r.execute()
	if err != nil {
		return nil, err
	}
	raw, err := axle.Fetch(r.ctx, out...)
	if err != nil {
		return nil, err
	}
	faults = map[*value]string{}
	for i, v := range r.outputs {
		if out[i].DType() != v.dtype() || !slices.Equal(out[i].Shape(), v.shape()) || len(raw[i]) != len(v.want.Bytes()) {
			faults[v] = fmt.Sprintf("%v is %v%v in %d bytes", v, out[i].DType(), out[i].Shape(), len(raw[i]))
		} else if wrong := v.want.Check(raw[i]); len(wrong) > 0 {
			faults[v] = v.describe(raw[i], wrong)
		}
	}
	return faults, nil
}

func (v *value) describe(raw []byte, wrong []int) string {
	got := v.program.machine.FromBytes(v.want.DType(), raw, v.shape()...)
	var b strings.Builder
	fmt.Fprintf(&b, "%d of the %d elements of %v are wrong", len(wrong), got.Size(), v)
	for _, i := range wrong[:min(len(wrong), 4)] {
		fmt.Fprintf(&b, "\n[%d] is %s, want %s", i, got.Format(i), v.want.Format(i))
		for _, arg := range v.args {
			if in, ok := arg.(*value); ok && slices.Equal(in.shape(), v.shape()) {
				fmt.Fprintf(&b, "; %v has %s", in, in.want.Format(i))
			}
		}
	}
	return b.String()
}

// check compares the program's outputs with the reference's, in each of the modes.
func (p *program) check(t *testing.T, modes ...mode) {
	t.Helper()
	for _, v := range p.needed(p.outputs...) {
		needDTypes(t, p.device, v.dtype())
	}
	for _, v := range p.outputs {
		if vague := v.want.Vague(); vague > max(v.want.Size()/2, 1) {
			t.Errorf("the reference says too little about %d elements of\n%s", vague, p.text(v))
		}
	}
	for _, m := range modes {
		faults, err := p.newRun(t.Context(), m, p.outputs...).faults()
		if err != nil {
			t.Fatalf("%s: %v\n%s", m, err, p.text(p.outputs...))
		}
		var reports []string
		for _, v := range p.outputs {
			if fault, wrong := faults[v]; wrong && len(reports) < 6 {
				reports = append(reports, p.reduce(t.Context(), m, v, fault))
			}
		}
		if reports != nil {
			t.Errorf("%s: %s", m, strings.Join(slices.Compact(reports), "\n\n"))
			return
		}
	}
}

// reduce reports the earliest value behind a wrong output that is also wrong when it is computed alone.
func (p *program) reduce(ctx context.Context, m mode, output *value, fault string) string {
	for _, v := range p.needed(output) {
		if faults, err := p.newRun(ctx, m, v).faults(); err == nil && len(faults) > 0 {
			return faults[v] + "\n" + p.text(v)
		}
	}
	return fault + "\nbut only beside the other outputs of\n" + p.text(p.outputs...)
}
