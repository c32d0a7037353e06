// Generation times work in which every call has a new size, each time in a new process: a first text of a language model,
// and sentences of mixed lengths. The peer is ONNX Runtime on a CPU, and PyTorch with a static cache in a CUDA graph on a GPU.
//
//	go run -C bench ./generation -device cuda -json results.json
//	go run -C bench ./generation -device cpu -encoder FOLDER/minilm.onnx -json results.json
//	go run -C bench ./generation -device cpu -model SmolLM2-135M=FOLDER/model.onnx
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/results"
)

func main() {
	serveIfChild()
	cache, _ := os.UserCacheDir() // without one, the models go in the working folder
	var s settings
	flag.StringVar(&s.device, "device", "auto", "axle's device; the peer uses a GPU if it is one")
	flag.StringVar(&s.python, "python", "python3", "the interpreter that has onnx, and onnxruntime or torch")
	flag.StringVar(&s.folder, "models", filepath.Join(cache, "axle-bench"), "the `folder` in which seeded models are kept")
	flag.StringVar(&s.model, "model", "", "on a CPU, `NAME=FILE` of a float32 decoder, in place of the seeded one")
	flag.StringVar(&s.encoder, "encoder", "", "on a CPU, the `file` of MiniLM, for the rows of sentences")
	flag.IntVar(&s.tokens, "tokens", 512, "the length of a text")
	flag.IntVar(&s.rounds, "rounds", 3, "how many processes of each library are timed")
	filter := flag.String("run", "", "only the workloads whose names match this `pattern`")
	output := flag.String("json", "", "merge the rows into this `file` of results")
	note := flag.String("note", "", "`sentences` to keep with the results")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, s, *filter, *output, *note)
	stop()
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "generation:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, s settings, filter, output, note string) (err error) {
	chosen, err := regexp.Compile(filter)
	if err != nil || s.rounds < 1 || s.tokens < 2 || s.tokens > positions/2 {
		return errors.Join(err, fmt.Errorf("-run must be a pattern, -rounds at least 1, and -tokens from 2 to %d", positions/2))
	}
	d, err := axle.Open(s.device) // which keeps a GPU awake between the processes
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	s.device = d.Info().Spec
	all := slices.DeleteFunc(s.workloads(d.Info().GPU), func(w *workload) bool { return !chosen.MatchString(w.name) })
	if len(all) == 0 {
		return fmt.Errorf("no workload matches %q", filter)
	}
	measured := results.Run{Setup: harness.SetupOf(d, note)}
	err = s.measure(ctx, all, &measured)
	fmt.Print(results.Markdown(measured))
	if output == "" {
		return err
	}
	saved, failure := results.Read(output)
	if errors.Is(failure, os.ErrNotExist) {
		saved = new(results.File)
	} else if failure != nil {
		return errors.Join(err, failure)
	}
	saved.Merge(measured)
	return errors.Join(err, saved.Write(output))
}
