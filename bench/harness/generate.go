package harness

import (
	"context"
	"errors"
	"time"

	"github.com/axle/axle"
)

// generate continues a prompt by greedy decoding with a key-value cache, and reads each token on the host.
// It returns the new tokens and the last one's logits, which depend on the whole cache.
//
// The decoder's inputs are the tokens and then the cache, and its outputs are the logits and then the longer cache.
func generate(ctx context.Context, m *orderedModel, prompt *axle.Tensor, count int) ([]*axle.Tensor, error) {
	dev := prompt.Device()
	ids := prompt
	var cache []*axle.Tensor
	for _, spec := range m.inputs[1:] {
		heads, width := spec.Shape[1], spec.Shape[3]
		cache = append(cache, axle.Full(dev, axle.Float32, 0, 1, heads, 0, width))
	}
	defer func() { axle.Close(cache...) }()

	var tokens []int64
	for {
		out, err := m.run(ctx, append([]*axle.Tensor{ids}, cache...))
		if ids != prompt {
			axle.Close(ids)
		}
		if err != nil {
			return nil, err
		}
		axle.Close(cache...)
		cache = out[1:]
		logits := out[0].Index(1, -1)
		best := logits.ArgMax(-1)
		token, err := axle.Item[int64](best)
		axle.Close(out[0], best)
		tokens = append(tokens, token)
		if err != nil || len(tokens) == count {
			return []*axle.Tensor{axle.FromSlice(dev, tokens), logits}, err
		}
		axle.Close(logits)
		ids = axle.FromSlice(dev, []int64{token}, 1, 1)
	}
}

// measureFirstText times one text in each round, on a device that has seen none of its lengths.
func measureFirstText(ctx context.Context, spec string, w *Workload, m Method) (r Result, err error) {
	for range m.Rounds {
		if err := addFirstText(ctx, spec, w, &r); err != nil {
			return r, err
		}
	}
	return r, nil
}

// addFirstText adds one round to a result. It opens a device of its own, since a device keeps plans after a model is closed.
func addFirstText(ctx context.Context, spec string, w *Workload, r *Result) (err error) {
	dev, err := axle.Open(spec)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }() // and with it every tensor
	run, err := Start(ctx, dev, w)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Close()) }()

	// Some libraries prepare their weights as they load a model, and others on first use. A text that is
	// too short to share a length with the timed one leaves that work out for all of them.
	if _, err := generate(ctx, run.model, axle.FromSlice(dev, []int64{0, 0}, 1, 2), 2); err != nil {
		return err
	}
	began := time.Now()
	if err := run.Batch(ctx, 1); err != nil {
		return err
	}
	r.Seconds = append(r.Seconds, time.Since(began).Seconds())
	r.Outputs, err = digests(run.last)
	return err
}
