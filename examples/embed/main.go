// Embed finds the sentences nearest in meaning to a query, with the ONNX model Xenova/all-MiniLM-L6-v2.
//
//	go run -C examples/embed . [--device cpu] [--model FOLDER] [--quantised] [--file sentences.txt] [QUERY...]
//
// It downloads the model (90 MB, or 23 MB quantised) on first use, unless it is given a folder with the
// repository's tokenizer.json and onnx/model.onnx. It is a module of its own so that axle does not depend on a tokenizer.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/hub"
)

const repository = "Xenova/all-MiniLM-L6-v2"

var samples = []string{
	"The cat is asleep on the warm kitchen floor.",
	"Central banks raised interest rates again this quarter.",
	"Knead the dough for ten minutes, then let it rise.",
	"The striker scored twice in the second half.",
	"Heavy rain and strong winds are expected tomorrow.",
	"A segmentation fault crashed the program at start-up.",
	"The telescope photographed a galaxy billions of light years away.",
	"Our train to Zürich was delayed by an hour.",
}

type options struct {
	device, folder, file, query string
	quantised                   bool
	top                         uint
}

func main() {
	var o options
	flag.StringVar(&o.device, "device", "auto", `where to run; "axle devices" lists the choices`)
	flag.StringVar(&o.folder, "model", "", "a `folder` with a copy of "+repository+", in place of downloading it")
	flag.StringVar(&o.file, "file", "", "search the lines of this `file`, not the sample sentences")
	flag.BoolVar(&o.quantised, "quantised", false, "use the model with 8-bit weights")
	flag.UintVar(&o.top, "top", 3, "how many sentences to show")
	flag.Parse()
	o.query = cmp.Or(strings.Join(flag.Args(), " "), "How do I bake bread?")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stdout, os.Stderr)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, stdout, stderr io.Writer) error {
	sentences, err := readSentences(o.file)
	if err != nil {
		return err
	}
	dev, err := axle.Open(o.device)
	if err != nil {
		return err
	}
	defer dev.Close() // and with it the model and every tensor

	file := "onnx/model.onnx"
	if o.quantised {
		file = "onnx/model_quantized.onnx"
	}
	if o.folder == "" {
		if o.folder, err = hub.Folder(ctx, stderr, repository, "tokenizer.json", file); err != nil {
			return fmt.Errorf("%w; or give a copy with --model", err)
		}
	}
	e, err := newEmbedder(dev, filepath.Join(o.folder, "tokenizer.json"), filepath.Join(o.folder, file))
	if err != nil {
		return err
	}
	vectors, err := e.embed(ctx, append([]string{o.query}, sentences...))
	if err != nil {
		return err
	}
	scores, err := axle.Read[float32](vectors.Slice(0, 1, len(sentences)+1).MatMul(vectors.Slice(0, 0, 1).Squeeze(0)))
	if err != nil {
		return err
	}

	order := make([]int, len(sentences))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(scores[j], scores[i]) })
	fmt.Fprintf(stdout, "%q, on %s:\n", o.query, dev)
	for _, i := range order[:min(o.top, uint(len(order)))] {
		fmt.Fprintf(stdout, "%6.3f  %s\n", scores[i], sentences[i])
	}
	return nil
}

func readSentences(path string) (sentences []string, err error) {
	if path == "" {
		return samples, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" {
			sentences = append(sentences, line)
		}
	}
	if len(sentences) == 0 {
		return nil, errors.New(path + " has no sentences")
	}
	return sentences, nil
}
