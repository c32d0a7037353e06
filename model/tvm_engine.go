package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/tvmfile"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/tvm"
)

// tvmEngine runs a Relax function or a kernel on TVM's CPU, or on a CUDA GPU if it was compiled for one.
type tvmEngine struct {
	results *axle.Device
	on      dlpack.Device
	vm      *tvm.VM
	entry   string
	kernel  *tvm.Function
	outputs []Spec // the kernel's
}

func loadTVM(d *axle.Device, f *file, o *options) (engine, Info, error) {
	c, err := readTVM(f)
	if err != nil {
		return nil, Info{}, err
	}
	e := &tvmEngine{results: d}
	if e.on, err = tvmDevice(d, f); err != nil {
		return nil, Info{}, err
	}
	module, err := tvm.Load(f.path)
	if err != nil {
		return nil, Info{}, errors.Unwrap(errors.Unwrap(err)) // without the path, which the caller adds
	}
	defer module.Close()
	if e.vm, err = tvm.NewVM(module, e.on); errors.Is(err, tvm.ErrNotRelax) {
		c.Bundle = false // it bundles at most its kernels' code for a GPU
	} else if err != nil {
		return nil, Info{}, err
	}
	e.entry = c.entry(o)
	info, err := c.describe(e.entry, o)
	info.Engine = "tvm:" + strings.TrimSuffix(e.on.String(), ":0")
	if err == nil && e.vm != nil {
		err = e.prepareRelax(&info, o)
	} else if err == nil {
		err = e.prepareKernel(module, &info, c.signatures[e.entry] != nil)
	}
	if errors.Is(err, tvm.ErrNotFound) {
		err = c.noEntry(e.entry)
	}
	if err != nil {
		return nil, Info{}, errors.Join(err, e.close())
	}
	return e, info, nil
}

// tvmDevice returns where a library runs. CUDA kernels take d's GPU, or the first if d is on none.
func tvmDevice(d *axle.Device, f *file) (dlpack.Device, error) {
	cuda, err := tvmfile.HasCUDA(f)
	if !cuda {
		return dlpack.Host, err
	}
	return dlpack.Device{Type: dlpack.CUDA, ID: dlpack.DeviceOf(d).ID}, err
}

func (e *tvmEngine) prepareRelax(info *Info, o *options) error {
	names, err := e.vm.Params(e.entry)
	if err != nil {
		return err
	}
	if o.kernelOutputs != nil {
		return fmt.Errorf("%s is a Relax function, which allocates its own outputs; they are given only for a bare kernel", e.entry)
	}
	inputs := make([]Spec, len(names))
	copy(inputs, info.Inputs)
	for i, name := range names {
		// Relax does not demand that names differ.
		if inputs[i].Name = name; slices.Index(names, name) < i {
			inputs[i].Name = ""
		}
	}
	info.Inputs = inputs
	return nil
}

func (e *tvmEngine) prepareKernel(module *tvm.Module, info *Info, described bool) (err error) {
	if e.kernel, err = module.Function(e.entry); err != nil {
		return err
	}
	if !described {
		return fault.New(axle.ErrUnsupported, "the library does not say how many parameters %s has; call it through package tvm", e.entry)
	}
	if e.outputs = cloneSpecs(info.Outputs); e.outputs == nil {
		params := make([]string, len(info.Inputs))
		for i, s := range info.Inputs {
			params[i] = s.String()
		}
		return fmt.Errorf("%s(%s) is a bare kernel, which writes to its last parameters; give their dtypes and shapes with "+
			"model.KernelOutputs or --output-type", e.entry, strings.Join(params, ", "))
	}
	return nil
}

func (e *tvmEngine) device() *axle.Device { return nil }

func (e *tvmEngine) run(ctx context.Context, in []*axle.Tensor) ([]*axle.Tensor, error) {
	if err := axle.Eval(ctx, in...); err != nil {
		return nil, err
	}
	var args []any
	for _, t := range in {
		a, err := e.array(ctx, t)
		if err != nil {
			tvm.Close(args)
			return nil, err
		}
		args = append(args, a)
	}
	result, err := native.Abandonable(ctx, native.Detached, func() (any, error) {
		defer tvm.Close(args)
		return e.call(args)
	}, tvm.Close)
	if err != nil {
		return nil, err
	}
	defer tvm.Close(result)
	out := composite.Call("Run", in, func(...*axle.Tensor) []*axle.Tensor { return e.tensors(result) })
	for i, t := range out {
		if err := composite.Unusable(t); err != nil {
			axle.Close(out...)
			return nil, fmt.Errorf("output %d: %w", i, err)
		}
	}
	return out, nil
}

// array shares a tensor's memory if that is where the library runs, and otherwise copies it there.
func (e *tvmEngine) array(ctx context.Context, t *axle.Tensor) (*dlpack.Array, error) {
	a, err := dlpack.FromTensor(ctx, t)
	if err != nil || a.Device() == e.on {
		return a, err
	}
	defer a.Close()
	return a.To(e.on, dlpack.DefaultStream)
}

func (e *tvmEngine) call(args []any) (any, error) {
	if e.vm != nil {
		return e.vm.Call(e.entry, args...)
	}
	var outputs []any
	for _, s := range e.outputs {
		a, err := dlpack.NewOn(e.on, dlpack.DefaultStream, dlpack.TypeOf(s.DType), s.Shape...)
		if err != nil {
			tvm.Close(outputs)
			return nil, err
		}
		outputs = append(outputs, a)
	}
	if _, err := e.kernel.Call(slices.Concat(args, outputs)...); err != nil {
		tvm.Close(outputs)
		return nil, err
	}
	return outputs, nil
}

// tensors flattens a result.
func (e *tvmEngine) tensors(result any) (out []*axle.Tensor) {
	var t *axle.Tensor
	switch r := result.(type) {
	case []any:
		for _, item := range r {
			out = append(out, e.tensors(item)...)
		}
		return out
	case nil:
		return nil
	case *dlpack.Array:
		t = dlpack.ToTensor(e.results, r)
	case tvm.Shape:
		sizes := make([]int64, len(r))
		for i, n := range r {
			sizes[i] = int64(n)
		}
		t = axle.FromSlice(e.results, sizes)
	case int64:
		t = axle.Full(e.results, axle.Int64, r)
	case float64:
		t = axle.Full(e.results, axle.Float64, r)
	case bool:
		t = axle.Full(e.results, axle.Bool, r)
	default:
		t = composite.Fail("Run", fault.New(axle.ErrUnsupported, "%v is no tensor; call the function through package tvm", r))
	}
	return []*axle.Tensor{t}
}

func (e *tvmEngine) close() error { return errors.Join(e.vm.Close(), e.kernel.Close()) }
