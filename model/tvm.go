package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/tvmfile"
	"github.com/axle/axle/tvm"
)

// tvmLibrary is a shared library that holds a Relax executable, or bare kernels.
var tvmLibrary = format{
	name:   "TVM library",
	native: true,
	detect: func(f *file) bool {
		_, err := tvmfile.Read(f)
		return !errors.Is(err, tvmfile.ErrNotTVM)
	},
	inspect: inspectTVM,
	load:    loadTVM,
}

// tvmContents is what a library says of itself before it is loaded.
type tvmContents struct {
	*tvmfile.Library
	signatures map[string]*tvmfile.Signature
	relax      []string // the functions of its executable, if it has one
}

func readTVM(f *file) (c tvmContents, err error) {
	if c.Library, err = tvmfile.Read(f); err != nil {
		return c, err
	}
	c.signatures, err = tvmfile.Signatures(f)
	for _, name := range slices.Sorted(maps.Keys(c.signatures)) {
		if c.signatures[name].Relax {
			c.relax = append(c.relax, name)
		}
	}
	return c, err
}

func (c tvmContents) entries() []string {
	if c.relax != nil {
		return c.relax
	}
	return c.Functions
}

// entry is the function to run: the one asked for, the only one, or main.
func (c tvmContents) entry(o *options) string {
	if names := c.entries(); o.entry == "" && len(names) == 1 && (c.relax != nil || !c.Bundle) {
		return names[0]
	}
	return cmp.Or(o.entry, "main")
}

func (c tvmContents) noEntry(name string) error {
	return fault.New(tvm.ErrNotFound, "there is no entry %q; choose one with model.Entry or --entry: %s", name, listOrNone(c.entries()))
}

// describe gives what the file knows of an entry. A kernel's parameters all count as inputs until some are said to be outputs.
func (c tvmContents) describe(entry string, o *options) (Info, error) {
	info := Info{Details: []Detail{
		{Name: "runtime", Value: string(c.Generation)}, {Name: "machine", Value: c.Machine},
		{Name: "entries", Value: listOrNone(c.entries())},
	}}
	s := c.signatures[entry]
	if s == nil {
		return info, nil
	}
	specs := func(values []tvmfile.Value) (specs []Spec) {
		for _, v := range values {
			specs = append(specs, Spec{DType: axle.DType(v.DType), Shape: v.Shape})
			if s.Relax {
				specs[len(specs)-1].Name = v.Name
			}
		}
		return specs
	}
	info.Inputs, info.Outputs = specs(s.Params), specs(s.Results)
	if s.Relax || o.kernelOutputs == nil {
		return info, nil
	}
	n := len(info.Inputs) - len(o.kernelOutputs)
	if n < 0 {
		return info, fmt.Errorf("%d outputs are given, and kernel %s has only %d parameters", len(o.kernelOutputs), entry, len(info.Inputs))
	}
	for i, given := range o.kernelOutputs {
		if given.DType == 0 || slices.ContainsFunc(given.Shape, func(size int) bool { return size < 0 }) {
			return info, fmt.Errorf("output %d is given as %v, and needs a dtype and every size", i, given)
		}
		info.Outputs = append(info.Outputs, Spec{Name: given.Name, DType: given.DType, Shape: append([]int{}, given.Shape...)})
	}
	info.Inputs = info.Inputs[:n]
	return info, nil
}

func inspectTVM(f *file, o *options) (Info, error) {
	c, err := readTVM(f)
	if err != nil {
		return Info{}, err
	}
	entry := c.entry(o)
	if c.signatures[entry] == nil {
		if c.Bundle && o.allowNative {
			return Info{}, errMustLoad
		}
		if o.entry != "" && !slices.Contains(c.entries(), entry) {
			return Info{}, c.noEntry(entry)
		}
	}
	return c.describe(entry, o)
}

// tvmEngine runs a Relax function or a kernel on TVM's CPU.
type tvmEngine struct {
	results *axle.Device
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
	e := &tvmEngine{results: d, entry: c.entry(o)}
	info, err := c.describe(e.entry, o)
	if err != nil {
		return nil, Info{}, err
	}
	module, err := tvm.Load(f.path)
	if err != nil {
		return nil, Info{}, errors.Unwrap(errors.Unwrap(err)) // without the path, which the caller adds
	}
	defer module.Close()
	info.Engine = "tvm:cpu"
	if e.vm, err = tvm.NewVM(module, dlpack.Host); err == nil {
		err = e.prepareRelax(&info, o)
	} else if errors.Is(err, tvm.ErrNotRelax) {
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
		a, err := dlpack.FromTensor(ctx, t)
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
	out := bridge.Compose("Run", axle.Func(func(...*axle.Tensor) []*axle.Tensor { return e.tensors(result) }), in).([]*axle.Tensor)
	for i, t := range out {
		if err := t.Err(); err != nil {
			axle.Close(out...)
			return nil, fmt.Errorf("output %d: %w", i, err)
		}
	}
	return out, nil
}

func (e *tvmEngine) call(args []any) (any, error) {
	if e.vm != nil {
		return e.vm.Call(e.entry, args...)
	}
	var outputs []any
	for _, s := range e.outputs {
		a, err := dlpack.New(dlpack.TypeOf(s.DType), s.Shape...)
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
		t = bridge.Fail("Run", fault.New(axle.ErrUnsupported, "%v is no tensor; call the function through package tvm", r)).(*axle.Tensor)
	}
	return []*axle.Tensor{t}
}

func (e *tvmEngine) close() error { return errors.Join(e.vm.Close(), e.kernel.Close()) }
