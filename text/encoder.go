package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/model"
	"github.com/axle/axle/tokenizer"
)

// TooLongError is a text, or a pair of texts, with more tokens than the model's limit.
type TooLongError struct {
	Index         int // among those of the call
	Tokens, Limit int
	_             struct{}
}

// Error names the text by its index.
func (e *TooLongError) Error() string {
	return fmt.Sprintf("axle: text %d has %d tokens, and the model's limit is %d; shorten it, or load the model with text.Truncate", e.Index, e.Tokens, e.Limit)
}

// emptyError is the index of a text that has no tokens.
type emptyError int

func (e emptyError) Error() string {
	return fmt.Sprintf("axle: text %d has no tokens, and this model adds none", int(e))
}

// EmptyText lets a command name the text by its line.
func (e emptyError) EmptyText() int { return int(e) }

// encoder is a tokenizer and a model, which give one row of numbers for each text.
type encoder struct {
	loaded
	batching batching

	// head makes a matrix, with a row for each of a batch's, from the model's outputs. Padding rows have a length of 1.
	head func(outputs map[string]*axle.Tensor, lengths []int) *axle.Tensor

	closing sync.RWMutex // held by each call, so that Close waits
	closed  bool
	weights *axle.Scope // the head's
}

// loadEncoder loads a model, and has finish give it a head.
func loadEncoder(ctx context.Context, d *axle.Device, name string, opts []Option, finish func(*encoder) error) (*encoder, error) {
	e := &encoder{loaded: newLoaded(d, opts), weights: axle.NewScope()}
	err := e.load(ctx, name)
	if err == nil {
		err = e.chooseBatching()
	}
	if err == nil {
		err = finish(e)
	}
	if err != nil {
		_ = e.close() // the first error says more
		return nil, loadError(name, err)
	}
	return e, nil
}

// A CPU wants a batch whose activations stay in its caches. A GPU wants enough to fill it, and a run costs it more.
var (
	cpuBatching = batching{tokens: 512, overhead: 32, newShape: 96}
	gpuBatching = batching{tokens: 32768, overhead: 2048}
)

// inputs gives the value of each input that a model may have, at a position in a row.
var inputs = map[string]func(t Tokens, at int) int32{
	"input_ids":      func(t Tokens, at int) int32 { return t.ids[at] },
	"token_type_ids": func(t Tokens, at int) int32 { return t.types[at] },
	"attention_mask": func(Tokens, int) int32 { return 1 },
	"position_ids":   func(_ Tokens, at int) int32 { return int32(at) },
}

func (e *encoder) chooseBatching() error {
	b := cpuBatching
	if e.device.Info().GPU {
		b = gpuBatching
	}
	var names []string
	for _, s := range e.model.Inputs() {
		if names = append(names, s.Name); inputs[s.Name] == nil || s.Shape != nil && len(s.Shape) != 2 {
			return fault.New(axle.ErrUnsupported, "its input %q, %v, cannot be made from text; export it for feature extraction or text classification, without a cache", s.Name, s)
		}
		if s.Shape != nil {
			b.rows, b.width = max(b.rows, s.Shape[0]), max(b.width, s.Shape[1])
		}
	}
	if !slices.Contains(names, "input_ids") || !slices.Contains(names, "attention_mask") {
		return fault.New(axle.ErrUnsupported, "it must take input_ids and attention_mask, and takes %v", names)
	}
	most := cmp.Or(b.width, e.config.positions(), 1<<30)
	b.limit = cmp.Or(e.maxTokens, min(e.config.limit(), most))
	if least := len(e.tokenizer.EncodePair("", "", tokenizer.Options{}).IDs) + 1; b.limit < least || b.limit > most {
		return fmt.Errorf("the limit of %d tokens is outside what the model can take, %d to %d", b.limit, least, most)
	}
	e.batching = b
	return nil
}

// output returns the first of the named outputs that the model has.
func (e *encoder) output(names ...string) (model.Spec, bool) {
	outputs := e.model.Outputs()
	for _, name := range names {
		if i := slices.IndexFunc(outputs, func(s model.Spec) bool { return s.Name == name }); i >= 0 {
			return outputs[i], true
		}
	}
	return model.Spec{}, false
}

func (e *encoder) close() error {
	e.closing.Lock()
	defer e.closing.Unlock()
	e.closed = true
	err := e.weights.Close()
	if e.model != nil {
		err = errors.Join(err, e.model.Close())
	}
	return err
}

// Tokens is a text, or a pair of texts, as the model that has tokenized it reads it.
type Tokens struct {
	ids, types []int32
	maker      *encoder
}

// Len counts the tokens, with any prompt and the special ones.
func (t Tokens) Len() int { return len(t.ids) }

// Padded returns the length that the tokens are padded to, at most. Texts that have the same one waste nothing in a batch together.
func (t Tokens) Padded() int {
	if t.maker == nil {
		return 0
	}
	return t.maker.batching.paddedWidth(t.Len())
}

// run returns a row for each of count inputs. An input is one text or two.
func (e *encoder) run(ctx context.Context, count int, input func(i int) []string) ([][]float32, error) {
	all, err := e.tokenize(ctx, count, input)
	if err != nil {
		return nil, err
	}
	return e.runTokens(ctx, all)
}

func (e *encoder) tokenize(ctx context.Context, count int, input func(i int) []string) ([]Tokens, error) {
	const share = 128 // of the texts, that repays waking a core
	all, failures := make([]Tokens, count), make([]error, ints.CeilDiv(count, share))
	multicore.Each(len(failures), func(part int) {
		for i := part * share; i < min((part+1)*share, count) && failures[part] == nil; i++ {
			if failures[part] = ctx.Err(); failures[part] == nil {
				all[i], failures[part] = e.tokensOf(i, input(i))
			}
		}
	})
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	return all, nil
}

// tokensOf tokenizes input i of a call.
func (e *encoder) tokensOf(i int, texts []string) (Tokens, error) {
	encoding := e.encode(texts)
	if encoding.Dropped > 0 && !e.truncate {
		return Tokens{}, &TooLongError{Index: i, Tokens: len(encoding.IDs) + encoding.Dropped, Limit: e.batching.limit}
	}
	if len(encoding.IDs) == 0 {
		return Tokens{}, emptyError(i)
	}
	return Tokens{encoding.IDs, encoding.Types, e}, nil
}

// sideBySide is how many batches run at once. A CPU gives each a core, since cores that share a batch wait for one another
// after every kernel. For any other device, the host traces and prepares some while it runs another.
func (e *encoder) sideBySide() (count int) {
	count = 4
	_ = bridge.Device(e.device).Use(func(d device.Device) error { // a closed device fails the run anyway
		if info := d.Info(); strings.HasPrefix(info.Spec, "cpu") {
			count = min(cmp.Or(info.Threads, math.MaxInt), runtime.GOMAXPROCS(0))
		}
		return nil
	})
	return count
}

func (e *encoder) runTokens(ctx context.Context, all []Tokens) ([][]float32, error) {
	e.closing.RLock()
	defer e.closing.RUnlock()
	if e.closed {
		return nil, fault.New(axle.ErrClosed, "axle: the text model is closed")
	}
	lengths := make([]int, len(all))
	for i, t := range all {
		if lengths[i] = t.Len(); t.maker != e {
			return nil, fmt.Errorf("axle: the tokens of text %d are not from this model's Tokenize", i)
		}
	}
	rows := make([][]float32, len(all))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(e.sideBySide())
	for _, b := range e.batching.plan(lengths) {
		group.Go(func() error { return e.runBatch(groupCtx, b, all, rows) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return rows, nil
}

func (e *encoder) encode(texts []string) tokenizer.Encoding {
	if e.config.transformer.Lowercase {
		for i, text := range texts {
			texts[i] = strings.ToLower(text)
		}
	}
	o := tokenizer.Options{MaxTokens: e.batching.limit, KeepEnd: e.config.tokenizer.Side == "left"}
	if len(texts) == 2 {
		return e.tokenizer.EncodePair(texts[0], texts[1], o)
	}
	return e.tokenizer.EncodeWith(texts[0], o)
}

func (e *encoder) runBatch(ctx context.Context, b batch, all []Tokens, rows [][]float32) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	scope := axle.NewScope()
	defer scope.Close()
	// A spare row has one token, since attention to none may give NaN.
	texts, lengths := slices.Repeat([]Tokens{{ids: all[b.texts[0]].ids[:1], types: []int32{0}}}, b.rows), slices.Repeat([]int{1}, b.rows)
	for row, i := range b.texts {
		texts[row], lengths[row] = all[i], len(all[i].ids)
	}
	in := map[string]*axle.Tensor{}
	for _, s := range e.model.Inputs() {
		in[s.Name] = scope.Track(axle.FromSlice(e.device, e.padded(s.Name, texts, b.width), b.rows, b.width)).Cast(cmp.Or(s.DType, axle.Int64))
	}
	outputs, err := e.model.Run(ctx, in)
	if err != nil {
		return err
	}
	for _, t := range outputs {
		scope.Track(t)
	}
	result := e.head(outputs, lengths)
	if err := axle.Eval(ctx, result); err != nil { // unlike Read, Eval gives up when ctx ends
		return err
	}
	values, err := axle.Read[float32](result)
	if err != nil {
		return err
	}
	if len(result.Shape()) != 2 || result.Dim(0) != b.rows {
		return fault.New(axle.ErrShape, "axle: the model gave %v for %d texts, and not a row for each", result.Shape(), b.rows)
	}
	size := result.Dim(1)
	for row, i := range b.texts {
		rows[i] = values[row*size : (row+1)*size : (row+1)*size]
	}
	return nil
}

// padded returns the elements of an input.
func (e *encoder) padded(name string, texts []Tokens, width int) []int64 {
	var padding int64
	if name == "input_ids" {
		padding = int64(max(e.config.model.Pad, 0))
	}
	values, value := slices.Repeat([]int64{padding}, len(texts)*width), inputs[name]
	for row, t := range texts {
		for at := range t.ids {
			values[row*width+at] = int64(value(t, at))
		}
	}
	return values
}
