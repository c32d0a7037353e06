package peers

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
)

// goPeer is a Go library. Only its inputs and the digest of its output are axle's work.
type goPeer struct {
	name     string
	dev      *axle.Device
	float32s goLibrary[float32]
	float64s goLibrary[float64]
}

type float interface{ float32 | float64 }

// goLibrary prepares a workload, or returns errors.ErrUnsupported.
type goLibrary[T float] func(w *harness.Workload, inputs [][]T) (goCall[T], error)

type goCall[T float] struct {
	run    func() error
	output func() ([]T, error) // of the last run
}

// GoPeer returns the Go library of the given name, or nil if there is none.
func GoPeer(name string, dev *axle.Device) harness.Peer {
	switch name {
	case "gonum":
		return &goPeer{"gonum " + version("gonum.org/v1/gonum"), dev, gonum32, gonum64}
	case "gomlx":
		return &goPeer{"GoMLX " + version("github.com/gomlx/compute"), dev, gomlx[float32], gomlx[float64]}
	}
	return nil
}

func version(module string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range info.Deps {
			if m.Path == module {
				return m.Version
			}
		}
	}
	return ""
}

func (p *goPeer) Name() string { return p.name }
func (p *goPeer) Close() error { return nil }

func (p *goPeer) Measure(_ context.Context, w *harness.Workload, m harness.Method) (_ []harness.Result, err error) {
	defer runtime.GC() // so that its garbage is not collected in another's time
	var r harness.Result
	switch dtype := w.Inputs[0].DType; {
	case w.Model != "" || w.Carry > 0 || dtype != "float32" && dtype != "float64":
		return nil, nil
	case dtype == "float32":
		r, err = measureGo(p.dev, p.float32s, w, m)
	default:
		r, err = measureGo(p.dev, p.float64s, w, m)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	return []harness.Result{r}, err
}

func measureGo[T float](dev *axle.Device, library goLibrary[T], w *harness.Workload, m harness.Method) (r harness.Result, err error) {
	tensors, err := w.Tensors(dev)
	if err != nil {
		return r, err
	}
	defer axle.Close(tensors...)
	inputs := make([][]T, len(tensors))
	for i, t := range tensors {
		if inputs[i], err = axle.Read[T](t); err != nil {
			return r, err
		}
	}
	call, err := library(w, inputs)
	if err != nil {
		return r, err
	}
	if r.Seconds, err = m.Time(1, call.run); err != nil {
		return r, err
	}
	output, err := call.output()
	if err != nil {
		return r, err
	}
	result := axle.FromSlice(dev, output)
	defer axle.Close(result)
	d, err := harness.DigestOf(result)
	r.Outputs = []harness.Digest{d}
	return r, err
}
