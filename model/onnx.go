package model

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/onnx"
)

var onnxModel = format{
	name:   "ONNX",
	detect: func(f *file) bool { return onnx.Detect(f.head) },
	inspect: func(f *file, o *options) (Info, error) {
		parsed, err := openONNX(f, o)
		if err != nil {
			return Info{}, err
		}
		defer parsed.Close()
		return describeONNX(parsed), nil
	},
	load: func(d *axle.Device, f *file, o *options) (engine, Info, error) {
		parsed, err := openONNX(f, o)
		if err != nil {
			return nil, Info{}, err
		}
		defer parsed.Close()
		p, err := parsed.Load(d, onnx.Options{Float16: o.float16})
		if err != nil {
			return nil, Info{}, err
		}
		info := describeONNX(parsed)
		info.Engine = d.String()
		return onnxEngine{d, p}, info, nil
	},
}

func openONNX(f *file, o *options) (*onnx.File, error) {
	if o.entry != "" {
		return nil, fmt.Errorf("an ONNX model has one graph, so there is no entry %q to pick", o.entry)
	}
	return onnx.Open(f.path)
}

func describeONNX(f *onnx.File) Info {
	var symbols []string
	specs := func(ports []onnx.Port) (specs []Spec) {
		for _, p := range ports {
			specs = append(specs, Spec{Name: p.Name, DType: p.DType(), Shape: p.Shape})
			for _, name := range p.Symbols {
				if name != "" && len(symbols) <= mostSymbols && !slices.Contains(symbols, name) {
					symbols = append(symbols, name)
				}
			}
		}
		return specs
	}
	counts := func(m map[string]int) string {
		var items []string
		for _, name := range slices.Sorted(maps.Keys(m)) {
			items = append(items, fmt.Sprint(cmp.Or(name, "ai.onnx"), " ", m[name]))
		}
		return strings.Join(items, ", ")
	}
	info := Info{Inputs: specs(f.Inputs), Outputs: specs(f.Outputs)}
	if len(symbols) > mostSymbols {
		symbols[mostSymbols] = "..."
	}
	info.Details = slices.DeleteFunc([]Detail{
		{Name: "producer", Value: f.Producer},
		{Name: "opsets", Value: counts(f.Opsets)},
		{Name: "free sizes", Value: strings.Join(symbols, ", ")},
		{Name: "weights", Value: fmt.Sprintf("%d elements in %d bytes", f.Weights, f.WeightBytes)},
		{Name: "ops", Value: counts(f.Ops)},
		{Name: "unsupported", Value: strings.Join(f.Unsupported, "; ")},
	}, func(d Detail) bool { return d.Value == "" })
	return info
}

// mostSymbols keeps the description short where an exporter has numbered every size.
const mostSymbols = 16

type onnxEngine struct {
	on      *axle.Device
	program *onnx.Program
}

func (e onnxEngine) device() *axle.Device { return e.on }

func (e onnxEngine) run(ctx context.Context, in []*axle.Tensor) ([]*axle.Tensor, error) {
	return e.program.Run(ctx, in)
}

func (e onnxEngine) close() error {
	e.program.Close()
	return nil
}
