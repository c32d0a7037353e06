package xla

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lazy"
)

// Export returns the text of a StableHLO module that computes f for inputs with the types of like, which may
// be on any device. Tensors that f captures become constants of the module.
//
// A module has no way to report ErrIndex: an index out of range gives unspecified values.
func Export(f axle.Func, like ...*axle.Tensor) ([]byte, error) {
	const op = "xla.Export"
	text, err := export(op, f, like)
	return text, bridge.Describe(op, err)
}

func export(op string, f axle.Func, like []*axle.Tensor) ([]byte, error) {
	if f == nil || len(like) == 0 {
		return nil, errors.New("it takes a function and at least one input")
	}
	traced, err := bridge.Trace(op, f, like)
	if err != nil {
		return nil, err
	}
	defer traced.Close()
	g := traced.Graph
	if slices.ContainsFunc(slices.Concat(g.Params[:len(like)], g.Outputs), func(n *graph.Node) bool { return n.DType.IsPacked() }) {
		return nil, fault.New(axle.ErrUnsupported, "an input or result has elements narrower than a byte; cast it to Int8 or Uint8")
	}
	embedded, err := readCaptured(bridge.Device(like[0].Device()), traced)
	if err != nil {
		return nil, err
	}
	lowered, _ := g.Lower()
	m, err := stablehlo.Emit(graph.New(lowered.Params, lowered.Outputs[:len(g.Outputs)]), stablehlo.Options{})
	if err != nil {
		return nil, err
	}
	return []byte(m.Text(stablehlo.Variant{Embedded: embedded})), nil
}

func readCaptured(d *lazy.Device, f *lazy.Function) ([][]byte, error) {
	handles := make([]*lazy.Handle, len(f.Captured()))
	for i := range handles {
		handles[i] = new(lazy.Handle)
		defer d.Drop(handles[i])
	}
	if err := f.Build(nil, handles, func([]*graph.Node) ([]*graph.Node, error) { return f.Captured(), nil }); err != nil {
		return nil, err
	}
	data := make([][]byte, len(handles))
	return data, d.Read(context.Background(), handles, func(i int) (int, []byte) {
		data[i] = make([]byte, f.Captured()[i].Bytes())
		return 0, data[i]
	})
}
