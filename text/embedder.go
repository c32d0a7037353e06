package text

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

// Embedder turns texts into vectors. It is safe for concurrent use.
type Embedder struct {
	encoder *encoder
	prompt  string
}

// LoadEmbedder loads a model on a device. One with no modules.json gets what sentence-transformers gives it:
// the mean of its tokens, or a causal model's last token, not normalised.
func LoadEmbedder(ctx context.Context, d *axle.Device, name string, opts ...Option) (*Embedder, error) {
	m := new(Embedder)
	_, err := loadEncoder(ctx, d, name, opts, func(e *encoder) error {
		m.encoder, m.prompt = e, e.config.sentence.Prompts[e.config.sentence.DefaultPrompt]
		if e.embedding.prompt != nil {
			m.prompt = *e.embedding.prompt
		}
		return m.buildHead(ctx)
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Embed returns a vector for each text. Each byte that is not valid UTF-8 counts as U+FFFD, as it does for the tokenizer.
func (m *Embedder) Embed(ctx context.Context, texts ...string) ([][]float32, error) {
	tokens, err := m.Tokenize(ctx, texts...)
	if err != nil {
		return nil, err
	}
	return m.EmbedTokens(ctx, tokens...)
}

// Tokenize is the first half of [Embedder.Embed], and finds whatever is wrong with the texts. A server can so refuse
// one caller's, and give the others' to [Embedder.EmbedTokens] together.
func (m *Embedder) Tokenize(ctx context.Context, texts ...string) ([]Tokens, error) {
	return m.encoder.tokenize(ctx, len(texts), func(i int) []string { return []string{m.prompt + texts[i]} })
}

// EmbedTokens returns a vector for each result of [Embedder.Tokenize].
func (m *Embedder) EmbedTokens(ctx context.Context, texts ...Tokens) ([][]float32, error) {
	return m.encoder.runTokens(ctx, texts)
}

// Model returns the model that runs, which closes with m.
func (m *Embedder) Model() *model.Model { return m.encoder.model }

// MaxTokens returns the most tokens that a text may have, with the prompt and the special tokens.
func (m *Embedder) MaxTokens() int { return m.encoder.batching.limit }

// Close waits for the calls in flight, and frees the model. Closing again does nothing.
func (m *Embedder) Close() error { return m.encoder.close() }

func (m *Embedder) buildHead(ctx context.Context) error {
	e := m.encoder
	output, pooled, err := m.chooseOutput()
	if err != nil {
		return err
	}
	var p pipeline
	if !pooled {
		if p, err = m.readPipeline(ctx); err != nil {
			return err
		}
	}
	if e.embedding.normalize || e.config.sentence.Dimensions > 0 {
		p.layers = append(p.layers, func(x *axle.Tensor) *axle.Tensor {
			if most := e.config.sentence.Dimensions; most > 0 && x.Err() == nil {
				x = x.Slice(1, 0, min(most, x.Dim(1)))
			}
			if e.embedding.normalize {
				return normalize(x)
			}
			return x
		})
	}
	e.head = func(outputs map[string]*axle.Tensor, lengths []int) *axle.Tensor {
		x := outputs[output].Cast(axle.Float32)
		if !pooled {
			x = pool(x, p.modes, p.skipped, lengths)
		}
		for _, layer := range p.layers {
			x = layer(x)
		}
		return x
	}
	return nil
}

// chooseOutput prefers a vector for each text, which the model has taken through all its modules, to one for each token.
func (m *Embedder) chooseOutput() (name string, pooled bool, err error) {
	e := m.encoder
	if s, ok := e.output("sentence_embedding"); ok && e.embedding.pooling == "" {
		return s.Name, true, nil
	}
	if s, ok := e.output("last_hidden_state", "token_embeddings"); ok {
		return s.Name, false, nil
	}
	outputs := e.model.Outputs()
	if i := slices.IndexFunc(outputs, func(s model.Spec) bool { return len(s.Shape) == 3 && !strings.HasSuffix(s.Name, "logits") }); i >= 0 {
		return outputs[i].Name, false, nil
	}
	switch {
	case e.embedding.pooling != "":
		return "", false, errors.New("it has no output with a vector for each token, so its pooling cannot be chosen")
	case len(outputs) == 1 && len(outputs[0].Shape) == 2 && outputs[0].Name != "logits":
		return outputs[0].Name, true, nil
	}
	return "", false, fmt.Errorf("it gives no embeddings, such as last_hidden_state, but %s; it may be a reranker or a classifier", describeOutputs(e.model))
}

func describeOutputs(m *model.Model) string {
	var all []string
	for _, s := range m.Outputs() {
		all = append(all, fmt.Sprint(s.Name, " ", s))
	}
	return strings.Join(all[:min(len(all), 8)], ", ")
}
