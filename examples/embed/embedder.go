package main

import (
	"context"
	"slices"
	"strings"

	"github.com/gomlx/go-huggingface/tokenizers/hftokenizer"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

const (
	batchSize  = 32
	mostTokens = 256 // what the model was meant for

	// Only so much of a sentence is read, since the tokenizer's time grows with the square of it and cannot be cancelled.
	mostTextBytes = 16 * mostTokens
)

type embedder struct {
	dev       *axle.Device
	tokenizer *hftokenizer.Tokenizer
	model     *model.Model
}

func newEmbedder(dev *axle.Device, tokenizerPath, modelPath string) (*embedder, error) {
	tokenizer, err := hftokenizer.NewFromFile(nil, tokenizerPath)
	if err != nil {
		return nil, err
	}
	m, err := model.Load(dev, modelPath)
	return &embedder{dev, tokenizer, m}, err
}

// embed returns a row of unit length for each sentence.
func (e *embedder) embed(ctx context.Context, sentences []string) (*axle.Tensor, error) {
	var parts []*axle.Tensor
	for batch := range slices.Chunk(sentences, batchSize) {
		part, err := e.embedBatch(ctx, batch)
		if err != nil {
			return nil, err
		}
		defer part.Close()
		parts = append(parts, part)
	}
	return axle.Concat(0, parts...), nil
}

func (e *embedder) embedBatch(ctx context.Context, sentences []string) (*axle.Tensor, error) {
	scope := axle.NewScope()
	defer scope.Close()
	ids := scope.Track(e.tokens(sentences))
	mask := ids.NotEqual(0).Cast(axle.Int64)
	out, err := e.model.Run(ctx, map[string]*axle.Tensor{"input_ids": ids, "attention_mask": mask, "token_type_ids": ids.Mul(0)})
	if err != nil {
		return nil, err
	}
	// The mean of a sentence's tokens points the same way as their sum.
	sum := out["last_hidden_state"].Mul(mask.Cast(axle.Float32).Unsqueeze(-1)).Sum(1)
	unit := sum.Mul(sum.Square().Sum(1).Rsqrt().Unsqueeze(-1))
	if err := axle.Eval(ctx, unit); err != nil { // unlike Read, Eval gives up when ctx ends
		return nil, err
	}
	return scope.Keep(unit), nil
}

// tokens pads the rows with zeros to a multiple of 16, since each new length is traced again.
func (e *embedder) tokens(sentences []string) *axle.Tensor {
	rows, width := make([][]int, len(sentences)), 0
	for i, s := range sentences {
		row := e.tokenizer.Encode(strings.ToValidUTF8(s[:min(len(s), mostTextBytes)], ""))
		if len(row) > mostTokens {
			row = append(row[:mostTokens-1], row[len(row)-1])
		}
		rows[i], width = row, max(width, (len(row)+15)/16*16)
	}
	ids := make([]int64, len(rows)*width)
	for i, row := range rows {
		for j, id := range row {
			ids[i*width+j] = int64(id)
		}
	}
	return axle.FromSlice(e.dev, ids, len(rows), width)
}
