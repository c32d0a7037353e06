// Compare times axle beside other libraries, checks that their results agree, and prints the ratios to the fastest as
// Markdown tables. A peer that fails is named in its row and the run goes on; the exit status is then 1.
//
//	go run -C bench ./compare -device vulkan -json results.json
//	go run -C bench ./compare -device cpu -models FOLDER -posteriors FOLDER -cmdstan FOLDER -json results.json
//	go run -C bench ./compare -device cpu -run softmax -peers jax -kernels
//	go run -C bench ./compare -device cuda -run 'Linear layers' -peers none -top 5
//	go run -C bench ./compare -device cpu -suite ops -run 'sorting.*large'
//
// The command in report makes the manual's page from results.json.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/internal/nuts"
	"github.com/axle/axle/bench/peers"
	"github.com/axle/axle/bench/results"
)

var (
	device         = flag.String("device", "auto", "axle's device; the peers use a GPU if it is one")
	names          = flag.String("peers", "", "the libraries to compare with, separated by commas, or none; axle:DEVICE is axle on another device, and NAME=PYTHON a library in another Python (default: those that suit the suite)")
	which          = flag.String("suite", "", "the workloads: cpu, gpu, xla, tabular, zoo or ops (default: those that suit the device)")
	list           = flag.Bool("list", false, "print the titles and names of the chosen workloads, and exit")
	export         = flag.Bool("export", false, "export the models of the chosen workloads, and exit")
	filter         = flag.String("run", "", "only the workloads whose names or tables' titles match this `pattern`")
	skip           = flag.String("skip", "", "leave out those that match this `pattern`")
	models         = flag.String("models", "", "the `folder` of ONNX models from peers/seeded_models.py or, for a CPU, scripts/check_models.py (default: export the former once)")
	shrink         = flag.Int("shrink", 1, "divide the sides of the single ops by this, for a small device")
	round          = flag.Float64("round", 0, "`seconds` in each of the five timed rounds, and in the warm-up (default: 0.02, but 0.001 in the ops suite)")
	turns          = flag.Int("turns", 0, "how often the libraries take turns at those rounds (default: 3 on a CPU, else 1)")
	kernels        = flag.Bool("kernels", false, "also give each kernel's share of the machine's peaks")
	top            = flag.Int("top", 0, "also give the launches and times of this `many` of each row's dearest kernels")
	output         = flag.String("json", "", "merge each row, as soon as it is measured, into this `file` of results")
	remark         = flag.String("note", "", "`sentences` to keep with the results, such as what the machine or the weights are")
	timeout        = flag.Duration("timeout", 5*time.Minute, "the limit for one library on one workload")
	compileTimeout = flag.Duration("compile-timeout", 10*time.Minute, "the limit for all the exporting and compiling beforehand")
	precompile     = flag.Bool("precompile", false, "in the gpu suite, fill axle's cache in many processes first; axle then tunes its kernels on a busy GPU")
	workers        = flag.Int("workers", runtime.GOMAXPROCS(0), "in the gpu suite, the most processes in which each library compiles; each takes some of the GPU's memory")
	verbose        = flag.Bool("v", false, "say when each workload is compiled")
	config         = nuts.Flags()
)

// gpuWarmup is the seconds of work that bring an idle GPU's clock back up, with room to spare.
// A CUDA context, axle's or a peer's, holds the clock up, so it is needed only without one.
const gpuWarmup = 0.5

// worstRows is the number that the summary of the ops suite lists from each table.
const worstRows = 15

var began = time.Now()

func main() {
	harness.ServeIfChild()
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func note(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "compare: at %.0f s: %s\n", time.Since(began).Seconds(), fmt.Sprintf(format, args...))
}

func run(ctx context.Context) (err error) {
	chosen, err := selection()
	switch {
	case err != nil:
		return err
	case *shrink < 1 || *shrink > 256:
		return fmt.Errorf("-shrink %d is not from 1 to 256", *shrink)
	case *workers < 1:
		return fmt.Errorf("-workers %d is less than 1", *workers)
	case !slices.Contains([]string{"", "cpu", "gpu", "xla", "tabular", "zoo", "ops"}, *which):
		return fmt.Errorf("-suite %q is not cpu, gpu, xla, tabular, zoo or ops", *which)
	}
	saved, err := readOutput()
	if err != nil {
		return err
	}
	dev, err := axle.Open(*device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()

	kind := cmp.Or(*which, usualSuite(dev))
	if kind == "ops" {
		*round = cmp.Or(*round, 0.001)
		if err := peers.SpinBriefly(); err != nil {
			return err
		}
	}
	*round = cmp.Or(*round, 0.02)
	suite, usual := suiteFor(dev, kind, chosen)
	if len(suite) == 0 {
		return fmt.Errorf("no workload matches %q", *filter)
	}
	if *list {
		for _, w := range suite {
			fmt.Printf("%s: %s\n", w.Section, w.Name)
		}
		return nil
	}
	preparing, cancel := context.WithTimeoutCause(ctx, *compileTimeout, fmt.Errorf("timed out after %v", *compileTimeout))
	defer cancel()
	exported := exportModels(preparing, suite)
	if *export {
		return exported()
	}
	started, err := startPeers(ctx, dev, cmp.Or(*names, usual))
	defer func() {
		for _, p := range started {
			err = errors.Join(err, p.Close())
		}
	}()
	if err != nil {
		note("%v", err)
	}
	c := &harness.Comparison{Device: dev, Peers: started, Timeout: *timeout, Turns: *turns, Kernels: *kernels || *top > 0, Note: *remark}
	if *turns == 0 && nuts.OnCPU(dev) {
		c.Turns = 3
	}
	c.Method = harness.Method{Warmup: *round, Round: *round, Rounds: 5}
	if dev.Info().GPU && len(started) == 0 && !strings.HasPrefix(dev.Info().Spec, "cuda") {
		c.Method.Warmup = max(*round, gpuWarmup)
	}
	if kind == "gpu" {
		c.Child = harness.NewChild(dev.Info().Spec)
		defer c.Child.Close()
	}
	if kind == "gpu" || dev.Info().GPU {
		compile(preparing, c, suite)
	}
	if failure := exported(); failure != nil {
		if suite = slices.DeleteFunc(suite, func(w *harness.Workload) bool { return w.ModelReady() != nil }); len(suite) == 0 {
			return failure
		}
		note("leaving out models; see -models: %v", failure)
	}
	note("timing")
	var unsaved error
	measured, failure := c.Run(ctx, suite, func(run results.Run) {
		noteRow(run.Rows[len(run.Rows)-1])
		if saved != nil {
			saved.Merge(run)
			unsaved = saved.Write(*output)
		}
	})
	fmt.Print(results.Markdown(measured), results.KernelTable(measured.Rows, *top))
	if kind == "ops" {
		fmt.Print(results.Summary(measured.Rows, worstRows))
	}
	return errors.Join(err, failure, unsaved)
}

func noteRow(r results.Row) {
	text := results.Quantity(r.Axle.Value, r.Unit)
	if text == "" {
		text = fmt.Sprintf("failed: %.200s", strings.Join(r.Failures, "; "))
	} else if len(r.Peers) > 0 {
		text += ", " + results.Times(r.Peers[0].Ratio)
	}
	note("%s: %s", r.Name, text)
}

// compile has the libraries compile the suite, all at once.
func compile(ctx context.Context, c *harness.Comparison, suite []*harness.Workload) {
	note("compiling")
	var all sync.WaitGroup
	if *precompile && c.Child != nil {
		all.Go(func() { c.Precompile(ctx, suite, *workers) })
	}
	c.Prepare(ctx, suite, *workers, func(p harness.Peer, w *harness.Workload) {
		if *verbose {
			note("%s has compiled %s", p.Name(), w.Name)
		}
	})
	all.Wait()
}

// exportModels starts to export each seeded model that the suite lacks, and returns a function that waits for them all.
func exportModels(ctx context.Context, suite []*harness.Workload) (wait func() error) {
	exports := map[string]func() error{}
	for _, w := range suite {
		if w.Model == "" || *models != "" {
			continue
		}
		if exports[w.Model] == nil {
			once := sync.OnceValue(func() error { return peers.ExportModel(ctx, config.Python, w.Model) })
			exports[w.Model] = once
			go func() { _ = once() }() // whoever waits gets the error
		}
		w.AwaitModel = exports[w.Model]
	}
	return func() (err error) {
		for _, await := range exports {
			err = errors.Join(err, await())
		}
		return err
	}
}

// startPeers returns those of a list that start, and the errors of the others.
func startPeers(ctx context.Context, dev *axle.Device, list string) ([]harness.Peer, error) {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	started, errs := make([]harness.Peer, len(names)), make([]error, len(names))
	var all sync.WaitGroup
	for i, name := range names {
		started[i] = peers.GoPeer(name, dev)
		if spec, ok := strings.CutPrefix(name, "axle:"); ok {
			started[i] = harness.NewChild(spec)
		}
		if started[i] == nil && name != "none" {
			all.Go(func() {
				var p *peers.Python
				name, python, _ := strings.Cut(name, "=")
				if p, errs[i] = peers.StartPython(ctx, cmp.Or(python, config.Python), name, dev.Info().GPU); errs[i] == nil {
					started[i] = p
				}
			})
		}
	}
	all.Wait()
	return slices.DeleteFunc(started, func(p harness.Peer) bool { return p == nil }), errors.Join(errs...)
}

// readOutput returns what the file of -json holds already, or nil without that flag.
// It creates a missing file now, so that a wrong path does not waste a run.
func readOutput() (*results.File, error) {
	if *output == "" {
		return nil, nil
	}
	saved, err := results.Read(*output)
	if errors.Is(err, os.ErrNotExist) {
		saved = new(results.File)
		err = saved.Write(*output)
	}
	return saved, err
}
