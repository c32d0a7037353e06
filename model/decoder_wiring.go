package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/onnx"
	"github.com/axle/axle/internal/ops/composite"
)

// wiring says what a decoder's inputs and outputs are for.
type wiring struct {
	model   *Model
	program *onnx.Program
	roles   []role         // by input
	axes    map[string]int // of each input that is a cache which grows
	feeds   map[int]string // for an output, the input of the next step that it becomes
	fed     []string       // those inputs, in the order of the outputs
	scores  int            // the output that has the logits

	layout onnx.Pass    // without the lengths
	padded *onnx.Traces // for buckets of lengths
	exact  bridge.Jit   // for prompts that cannot be padded

	unpaddedFrom int // the least length of a cache that could not be padded
}

// role is what an input takes.
type role int8

const (
	tokenIDs role = iota + 1
	tokenTypes
	positions
	mask
	hasCache // a merged export's choice between its two graphs
	cache    // keys or values, of the decoder's tokens or of the encoder's
	encoded  // the encoder's result, or its mask
)

const (
	hiddenStates = "encoder_hidden_states"
	sourceMask   = "encoder_attention_mask"
)

var roles = map[string]role{
	"input_ids": tokenIDs, "decoder_input_ids": tokenIDs, "token_type_ids": tokenTypes, "position_ids": positions,
	"cache_position": positions, "use_cache_branch": hasCache, hiddenStates: encoded, sourceMask: encoded,
}

func (d *Decoder) wire(m *Model) (err error) {
	if d.step, err = newWiring(m, nil); err != nil {
		return err
	}
	if d.first, err = newWiring(cmp.Or(d.options.First, m), d.step); err != nil {
		return err
	}
	const remedy = "load the merged decoder, or give the other one as First"
	for i, spec := range m.info.Inputs {
		_, grows := d.step.axes[spec.Name]
		if d.step.roles[i] == cache && !grows && !d.first.computes(spec.Name) {
			return fmt.Errorf("input %q is no cache that grows by tokens, and no pass computes it; if it is an encoder's, %s", spec.Name, remedy)
		}
	}
	// An export for one token has no causal mask, but would run on more.
	tokens := d.first.model.info.Inputs[slices.Index(d.first.roles, tokenIDs)]
	encodes := d.first.takes(hiddenStates)
	switch encoder := d.options.Encoder; {
	case len(d.step.axes) == 0:
		return fault.New(axle.ErrUnsupported, "it has no key-value cache; export it with one, as Optimum's tasks that end in -with-past do")
	case len(tokens.Shape) == 0 || tokens.Shape[len(tokens.Shape)-1] >= 0:
		return fault.New(axle.ErrUnsupported, "%s cannot read a prompt, since %q is %v; %s", d.first.model.name, tokens.Name, tokens, remedy)
	case encodes != (encoder != nil):
		return fmt.Errorf("it needs an Encoder if, and only if, it takes %s", hiddenStates)
	case d.first.model.device != m.device || encoder != nil && encoder.device != m.device:
		return errors.New("its models are on different devices")
	}
	return nil
}

// newWiring is given that of the later steps, if m is to read the prompt.
func newWiring(m *Model, later *wiring) (*wiring, error) {
	m.mu.RLock()
	engine, ok := m.engine.(onnxEngine)
	m.mu.RUnlock()
	if !ok {
		return nil, fault.New(axle.ErrUnsupported, "%s is not an open ONNX model", m.name)
	}
	output := func(name string) int {
		return slices.IndexFunc(m.info.Outputs, func(s Spec) bool { return s.Name == name })
	}
	w := &wiring{
		model: m, program: engine.program, axes: make(map[string]int), feeds: make(map[int]string),
		scores: max(output("logits"), 0), padded: engine.program.NewTraces(), exact: bridge.NewJit(), unpaddedFrom: math.MaxInt,
	}
	for _, c := range w.program.Caches() {
		name := m.info.Inputs[c.Input].Name
		w.axes[name], w.feeds[c.Output] = c.Axis, name
	}
	if later != nil {
		for at, name := range later.feeds {
			own := output(later.model.info.Outputs[at].Name)
			if own < 0 {
				return nil, fmt.Errorf("%s has no output %q", m.name, later.model.info.Outputs[at].Name)
			}
			w.feeds[own] = name
		}
		for _, spec := range later.model.info.Inputs {
			if at := output(onnx.PresentName(spec.Name)); at >= 0 {
				w.feeds[at] = spec.Name
			}
		}
	}
	for _, at := range slices.Sorted(maps.Keys(w.feeds)) {
		w.fed = append(w.fed, w.feeds[at])
	}
	for _, spec := range m.info.Inputs {
		r := roles[spec.Name]
		if _, grows := w.axes[spec.Name]; grows || strings.HasPrefix(spec.Name, "past") && len(spec.Shape) > 2 {
			r = cache
		} else if onnx.IsMask(spec.Name) && len(spec.Shape) <= 2 { // one with more axes is causal, and may be additive
			r = mask
		}
		if r == 0 || spec.Shape == nil {
			return nil, fault.New(axle.ErrUnsupported, "a decoder does not know what to give as input %q; feed this model with Run", spec.Name)
		}
		w.roles = append(w.roles, r)
	}
	if _, isCache := w.feeds[w.scores]; isCache || len(m.info.Outputs) == 0 || !slices.Contains(w.roles, tokenIDs) {
		return nil, fault.New(axle.ErrUnsupported, "%s does not take input_ids and give logits", m.name)
	}
	w.describe(cmp.Or(later, w).axes)
	return w, nil
}

// describe fills in the layout, given the axis along which each of the next step's caches grows.
func (w *wiring) describe(axes map[string]int) {
	w.layout = onnx.Pass{Caches: make(map[int]int), Scores: w.scores}
	for i, r := range w.roles {
		if r == tokenIDs || r == tokenTypes || r == positions {
			w.layout.Tokens = append(w.layout.Tokens, i)
		}
	}
	for output, name := range w.feeds {
		if axis, grows := axes[name]; grows {
			w.layout.Caches[output] = axis
		} else {
			w.layout.Others = append(w.layout.Others, output)
		}
	}
}

func (w *wiring) takes(input string) bool {
	return slices.ContainsFunc(w.model.info.Inputs, func(s Spec) bool { return s.Name == input })
}

// computes reports whether the prompt's pass makes a cache of the encoder's keys or values. A model that takes the
// cache too only passes it on, unless it has a branch for the prompt.
func (w *wiring) computes(name string) bool {
	return w.takes(hiddenStates) && slices.Contains(w.fed, name) && (!w.takes(name) || slices.Contains(w.roles, hasCache))
}

func (w *wiring) forget() {
	w.padded.Forget()
	w.exact.Forget()
}

// pass is what one run of a decoder is given, for one sequence.
type pass struct {
	tokens *axle.Tensor            // a vector
	cached *axle.Tensor            // the number before them, an Int64 scalar
	total  *axle.Tensor            // the number with them, if they are padded
	room   int                     // the length of the mask
	state  map[string]*axle.Tensor // the caches unless this is the prompt, and the encoder's results
	prompt bool
}

// inputs returns new handles in the scope.
func (w *wiring) inputs(scope *axle.Scope, p pass) []*axle.Tensor {
	d, count := w.model.device, p.tokens.Size()
	in := make([]*axle.Tensor, len(w.roles))
	for i, spec := range w.model.info.Inputs {
		var t *axle.Tensor
		switch w.roles[i] {
		case tokenIDs:
			t = p.tokens.To(d)
		case tokenTypes:
			t = axle.Full(d, axle.Int64, 0, count)
		case positions:
			t = scope.Track(axle.Arange(d, axle.Int64, count)).Add(p.cached)
		case mask:
			t = scope.Track(axle.Arange(d, axle.Int64, p.room)).Less(cmp.Or(p.total, scope.Track(p.cached.Add(count))))
		case hasCache:
			t = axle.Full(d, axle.Bool, !p.prompt, 1)
		case cache, encoded:
			if t = p.state[spec.Name]; t == nil {
				in[i] = scope.Track(axle.Full(d, spec.DType, 0, w.emptyShape(spec)...))
			} else {
				in[i] = scope.Track(t.To(d)).Cast(spec.DType)
			}
			continue
		}
		shape := slices.Repeat([]int{1}, len(spec.Shape))
		if len(shape) > 0 {
			shape[len(shape)-1] = t.Size()
		}
		in[i] = scope.Track(t).Cast(spec.DType).Reshape(shape...)
	}
	return in
}

// emptyShape is that of a cache with one sequence and no tokens. The first free axis is the batch's.
func (w *wiring) emptyShape(spec Spec) []int {
	shape := slices.Clone(spec.Shape)
	if axis, grows := w.axes[spec.Name]; grows {
		shape[axis] = 0
	}
	if batch := slices.Index(shape, -1); batch >= 0 {
		shape[batch] = 1
	}
	for axis := range shape {
		shape[axis] = max(shape[axis], 0)
	}
	return shape
}

// results returns the scores of the next token, as a float32 vector, and then the outputs that feed the next step, in
// the order of fed.
func (w *wiring) results(scope *axle.Scope, out []*axle.Tensor) []*axle.Tensor {
	for _, t := range out {
		scope.Track(t)
	}
	logits := out[w.scores]
	results := []*axle.Tensor{logits.Reshape(-1, logits.Dim(-1)).Index(0, -1).Cast(axle.Float32)}
	for i, t := range out {
		if _, ok := w.feeds[i]; ok {
			results = append(results, t)
		}
	}
	return results
}

// using calls f unless the model is closed, and keeps it open meanwhile.
func (w *wiring) using(f func() error) error {
	w.model.mu.RLock()
	defer w.model.mu.RUnlock()
	if w.model.engine == nil {
		return errModelClosed
	}
	return f()
}

// run returns the results of a pass at its true length.
func (w *wiring) run(ctx context.Context, scope *axle.Scope, in []*axle.Tensor) (results []*axle.Tensor, err error) {
	err = w.using(func() error {
		out, err := w.program.Run(ctx, in)
		if err == nil {
			results = w.results(scope, out)
		}
		return err
	})
	return results, err
}

// replay calls a function of the model under Jit.
func (w *wiring) replay(ctx context.Context, in []*axle.Tensor, f func(*axle.Scope, []*axle.Tensor) ([]*axle.Tensor, error)) (out []*axle.Tensor, err error) {
	scope := axle.NewScope()
	defer scope.Close()
	closed := w.using(func() error {
		out = w.exact.Call(ctx, func(in ...*axle.Tensor) (out []*axle.Tensor) {
			if out, err = f(scope, in); err != nil {
				return []*axle.Tensor{nil}
			}
			return out
		}, in)
		return nil
	})
	if err = cmp.Or(closed, err); err == nil {
		err = composite.Unusable(out[0])
	}
	return out, err
}

// callPadded is replay for a bucket of lengths.
func (w *wiring) callPadded(ctx context.Context, lengths onnx.Pass, in []*axle.Tensor,
	f func(*axle.Scope, []*axle.Tensor, onnx.Walk) ([]*axle.Tensor, error),
) (out []*axle.Tensor, err error) {
	scope, pass := axle.NewScope(), w.layout
	defer scope.Close()
	pass.Past, pass.Capacity, pass.Fresh = lengths.Past, lengths.Capacity, lengths.Fresh
	err = w.using(func() (err error) {
		out, err = w.padded.Call(ctx, pass, in, func(in []*axle.Tensor, walk onnx.Walk) ([]*axle.Tensor, error) { return f(scope, in, walk) })
		return err
	})
	return out, err
}
