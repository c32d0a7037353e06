// Embed finds the sentences nearest in meaning to a query, or serves their embeddings over HTTP,
// with the ONNX model Xenova/all-MiniLM-L6-v2.
//
//	go run -C examples/embed . [--device cpu] [--model FOLDER] [--quantised] [--file sentences.txt] [QUERY...]
//	go run -C examples/embed . --serve [--listen localhost:8080] [--timeout 30s]
//	curl localhost:8080/embed -d '{"texts": ["How do I bake bread?"]}'
//	curl localhost:8080/debug/vars
//
// The service answers {"embeddings": [[...]]}, a vector of unit length for each text, or {"error": "..."}.
// Only a text's first 256 tokens and 4 KiB count. /debug/vars has the device's Stats. Nothing asks who is calling,
// so on a network put a proxy in front.
//
// It downloads the model (90 MB, or 23 MB quantised) into Hugging Face's cache on first use, and asks the hub for the
// latest revision at each start. To run offline, give it a folder with the repository's tokenizer.json and
// onnx/model.onnx. It is a module of its own so that axle does not depend on a tokenizer.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gomlx/go-huggingface/hub"

	"github.com/axle/axle"
)

const repository = "Xenova/all-MiniLM-L6-v2"

type options struct {
	device, folder string
	quantised      bool

	file, query string
	top         uint

	serve   bool
	listen  string
	timeout time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.device, "device", "auto", `where to run; "axle devices" lists the choices`)
	flag.StringVar(&o.folder, "model", "", "a `folder` with a copy of "+repository+", in place of downloading it")
	flag.StringVar(&o.file, "file", "", "search the lines of this `file`, not the sample sentences")
	flag.BoolVar(&o.quantised, "quantised", false, "use the model with 8-bit weights")
	flag.UintVar(&o.top, "top", 3, "how many sentences to show")
	flag.BoolVar(&o.serve, "serve", false, "serve embeddings over HTTP until interrupted")
	flag.StringVar(&o.listen, "listen", "localhost:8080", "the service's `address`")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Second, "how long the service may spend on a request")
	flag.Parse()
	if o.serve && (flag.NArg() > 0 || o.file != "" || o.listen == "" || o.timeout <= 0) {
		fmt.Fprintln(os.Stderr, "--serve takes no query or --file, and needs an address and a timeout above zero")
		os.Exit(2)
	}
	o.query = cmp.Or(strings.Join(flag.Args(), " "), "How do I bake bread?")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := run(ctx, o, os.Stdout, os.Stderr); err != nil {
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
		if o.folder, err = download(ctx, stderr, file); err != nil {
			return fmt.Errorf("%w; or give a copy with --model", err)
		}
	}
	e, err := newEmbedder(dev, filepath.Join(o.folder, "tokenizer.json"), filepath.Join(o.folder, file))
	if err != nil {
		return err
	}
	if o.serve {
		return serve(ctx, newService(e, o.timeout), o.listen, stdout)
	}
	return search(ctx, e, o.query, sentences, o.top, stdout)
}

// download returns a folder that holds the repository's tokenizer.json and the given file. $HF_ENDPOINT names a mirror.
func download(ctx context.Context, stderr io.Writer, file string) (string, error) {
	fmt.Fprintf(stderr, "Fetching %s of %s, unless it is in the cache.\n", file, repository)
	repo := hub.New(repository)
	repo.Verbosity = 0 // its progress would go to the standard output
	paths, err := repo.DownloadFilesCtx(ctx, "tokenizer.json", file)
	if err != nil {
		return "", err
	}
	return filepath.Dir(paths[0]), nil
}
