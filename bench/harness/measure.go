package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

// Measure runs a workload in axle. With profile set, it then times the kernels of one more call, if the device can.
func Measure(ctx context.Context, dev *axle.Device, w *Workload, m Method, profile bool) (r Result, err error) {
	defer dev.Trim()
	run, err := Start(ctx, dev, w)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, run.Close()) }()
	if err := run.Batch(ctx, w.Calls); err != nil {
		return r, err
	}
	if r.Outputs, err = digests(run.last); err != nil {
		return r, err
	}
	if r.Seconds, err = m.Time(w.Calls, func() error { return run.Batch(ctx, w.Calls) }); err != nil {
		return r, err
	}
	if dev.Info().GPU {
		if r.Bytes, err = run.peak(ctx); err != nil {
			return r, err
		}
	}
	if profile {
		p, err := dev.Profile(ctx, func() error { return run.Batch(ctx, 1) })
		if err == nil {
			r.Kernels = p.Kernels
		} else if !errors.Is(err, axle.ErrUnsupported) {
			return r, err
		}
	}
	return r, nil
}

// Runner calls a workload's function again and again.
type Runner struct {
	w       *Workload
	dev     *axle.Device
	f       axle.Func
	model   *orderedModel // behind f, if the workload has one
	failure error         // of the model, since f cannot return one
	inputs  []*axle.Tensor
	kept    []*axle.Tensor // the outputs of the last batch that are not carried
	last    []*axle.Tensor // the outputs of the last call

	// copies are equal inputs for each call of a batch after the first. Vulkan may run axle's calls side by side,
	// and they must not find each other's reads in its cache. CUDA runs them in turn, as it does the peers'.
	copies [][]*axle.Tensor

	hostIn, hostOut [][]byte // in place of inputs, if the workload is on the host
}

// Start loads a workload's model, if it has one, and makes its inputs.
func Start(ctx context.Context, dev *axle.Device, w *Workload) (*Runner, error) {
	r, err := newRunner(ctx, dev, w)
	if err != nil {
		return nil, err
	}
	if w.Host {
		r.hostIn, err = w.hostInputs(dev)
	} else {
		r.inputs, err = w.Tensors(dev)
	}
	err = errors.Join(err, axle.Eval(ctx, r.inputs...))
	for err == nil && w.Bytes > 0 && !strings.HasPrefix(dev.Info().Spec, "cuda") && len(r.copies) < w.Calls-1 {
		inputs, failure := w.Tensors(dev)
		r.copies, err = append(r.copies, inputs), errors.Join(failure, axle.Eval(ctx, inputs...))
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// newRunner returns a runner without inputs.
func newRunner(ctx context.Context, dev *axle.Device, w *Workload) (r *Runner, err error) {
	r = &Runner{w: w, dev: dev}
	switch direct := unjitted[w.Kind]; {
	case direct != nil:
		r.f = direct()
	case w.Eager:
		r.f = Kinds[w.Kind]
	case w.Model == "":
		r.f = axle.Jit(Kinds[w.Kind])
	default:
		if r.model, err = loadModel(dev, w); err != nil {
			return nil, err
		}
		r.f = r.modelFunc(ctx)
	}
	return r, nil
}

// Batch makes some calls and waits for them.
func (r *Runner) Batch(ctx context.Context, calls int) (err error) {
	r.release()
	carried := r.inputs[:r.w.Carry]
	for call := range calls {
		switch {
		case r.w.Host:
			err = errors.Join(err, r.callFromHost())
		case call > 0 && len(r.copies) > 0:
			r.last = r.f(r.copies[call-1]...)
		default:
			r.last = r.f(r.inputs...)
		}
		axle.Close(carried...)
		copy(carried, r.last)
		r.kept = append(r.kept, r.last[len(carried):]...)
	}
	return errors.Join(err, r.failure, axle.Eval(ctx, append(r.kept, carried...)...))
}

func (r *Runner) callFromHost() (err error) {
	inputs := r.w.upload(r.dev, r.hostIn)
	r.last = r.f(inputs...)
	axle.Close(inputs...)
	for i, t := range r.last {
		var failure error
		if i < len(r.hostOut) {
			_, failure = t.ReadAt(r.hostOut[i], 0)
		} else {
			r.hostOut = append(r.hostOut, nil)
			r.hostOut[i], failure = bytesOf(t)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// peak returns the most bytes that are live during one call, with its inputs and weights.
func (r *Runner) peak(ctx context.Context) (int64, error) {
	r.release()
	axle.Close(slices.Concat(r.copies...)...)
	r.copies = nil
	r.dev.Trim()
	r.dev.ResetStats()
	err := r.Batch(ctx, 1)
	return r.dev.Stats().BytesPeak, err
}

func (r *Runner) release() {
	axle.Close(r.kept...)
	r.kept = r.kept[:0]
}

// Close frees the model and the tensors.
func (r *Runner) Close() (err error) {
	if r.model != nil {
		err = r.model.Close()
	}
	axle.Close(slices.Concat(slices.Concat(r.copies...), r.inputs, r.kept)...)
	return err
}

// RunOnce makes one call of the workload, untimed. It does nothing for one that is measured in a way of its own.
func (w *Workload) RunOnce(ctx context.Context, dev *axle.Device) error {
	if w.Rows != nil {
		return nil
	}
	r, err := Start(ctx, dev, w)
	if err != nil {
		return err
	}
	return errors.Join(r.Batch(ctx, 1), r.Close())
}

// modelFunc returns the function that runs the model once.
func (r *Runner) modelFunc(ctx context.Context) axle.Func {
	return func(in ...*axle.Tensor) []*axle.Tensor {
		out, err := r.model.run(ctx, in)
		r.failure = cmp.Or(r.failure, err)
		return out
	}
}

// orderedModel takes a model's inputs and gives its outputs in their order in the file.
type orderedModel struct {
	*model.Model
	inputs, outputs []model.Spec
}

func loadModel(dev *axle.Device, w *Workload) (*orderedModel, error) {
	var options []model.Option
	if w.Float16 {
		options = append(options, model.Float16())
	}
	m, err := model.Load(dev, w.Model, options...)
	if err != nil {
		return nil, err
	}
	return &orderedModel{Model: m, inputs: m.Inputs(), outputs: m.Outputs()}, nil
}

func (m *orderedModel) run(ctx context.Context, in []*axle.Tensor) (out []*axle.Tensor, err error) {
	named := make(map[string]*axle.Tensor, len(in))
	for i, spec := range m.inputs {
		named[spec.Name] = in[i]
	}
	byName, err := m.Run(ctx, named)
	if err != nil {
		return nil, err
	}
	for _, spec := range m.outputs {
		out = append(out, byName[spec.Name])
	}
	return out, nil
}
