// Compare times axle beside other libraries, checks that their results agree, and prints the ratios to the fastest as
// Markdown tables. A peer that fails is named in its row and the run goes on; the exit status is then 1.
//
//	go run -C bench ./compare -device vulkan -json results.json
//	go run -C bench ./compare -device cpu -models FOLDER -posteriors FOLDER -cmdstan FOLDER -json results.json
//	go run -C bench ./compare -device cpu -run softmax -peers jax -kernels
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
	"regexp"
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
	"github.com/axle/axle/bench/suites"
)

var (
	device  = flag.String("device", "auto", "axle's device; the peers use a GPU if it is one")
	names   = flag.String("peers", "", "the libraries to compare with, separated by commas, or none (default: those that suit the device)")
	filter  = flag.String("run", "", "only the workloads whose names or tables' titles match this `pattern`")
	skip    = flag.String("skip", "", "leave out those that match this `pattern`")
	models  = flag.String("models", "", "the `folder` of ONNX models that peers/seeded_models.py fills or, for a CPU, scripts/check_models.py (default: export the former once)")
	shrink  = flag.Int("shrink", 1, "divide the sides of the single ops, and the generated tokens, by this, for a small device")
	round   = flag.Float64("round", 0.02, "`seconds` in each of the five timed rounds, and in the warm-up")
	turns   = flag.Int("turns", 0, "how often the libraries take turns at those rounds (default: 3 on a CPU, else 1)")
	kernels = flag.Bool("kernels", false, "also give each kernel's share of the machine's peaks")
	output  = flag.String("json", "", "merge each row, as soon as it is measured, into this `file` of results")
	remark  = flag.String("note", "", "`sentences` to keep with the results, such as what the machine or the weights are")
	timeout = flag.Duration("timeout", 5*time.Minute, "the limit for one peer on one workload, and for the compiling beforehand")
	workers = flag.Int("workers", runtime.GOMAXPROCS(0), "on a GPU, the most processes in which each peer compiles; each takes some of its memory")
	verbose = flag.Bool("v", false, "say when each workload is compiled")
	config  = nuts.Flags()
)

// gpuWarmup is the seconds of work that bring an idle GPU's clock back up, with room to spare.
// A peer's CUDA context holds the clock up, so it is needed only without one.
const gpuWarmup = 0.5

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

	suite, usual := suiteFor(ctx, dev, chosen)
	if len(suite) == 0 {
		return fmt.Errorf("no workload matches %q", *filter)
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
	c := &harness.Comparison{Device: dev, Peers: started, Timeout: *timeout, Turns: *turns, Kernels: *kernels, Note: *remark}
	if *turns == 0 && nuts.OnCPU(dev) {
		c.Turns = 3
	}
	c.Method = harness.Method{Warmup: *round, Round: *round, Rounds: 5}
	if dev.Info().GPU && len(started) == 0 {
		c.Method.Warmup = max(*round, gpuWarmup)
	} else if dev.Info().GPU {
		note("the peers are compiling")
		c.Prepare(ctx, suite, *workers, func(p harness.Peer, w *harness.Workload) {
			if *verbose {
				note("%s has compiled %s", p.Name(), w.Name)
			}
		})
		note("timing")
	}
	var unsaved error
	measured, failure := c.Run(ctx, suite, func(run results.Run) {
		row := run.Rows[len(run.Rows)-1]
		note("%s: %s", row.Name, cmp.Or(results.Quantity(row.Axle.Value, row.Unit), "failed"))
		if saved != nil {
			saved.Merge(run)
			unsaved = saved.Write(*output)
		}
	})
	fmt.Print(results.Markdown(measured), results.KernelTable(measured.Rows))
	return errors.Join(err, failure, unsaved)
}

// selection returns whether the flags choose something with the given names.
func selection() (func(names ...string) bool, error) {
	wanted, err := regexp.Compile(*filter)
	unwanted, failure := regexp.Compile(cmp.Or(*skip, "^$"))
	return func(names ...string) bool {
		return slices.ContainsFunc(names, wanted.MatchString) && !slices.ContainsFunc(names, unwanted.MatchString)
	}, errors.Join(err, failure)
}

// suiteFor returns the chosen workloads for a device, and its usual peers with the likeliest winner first.
func suiteFor(ctx context.Context, dev *axle.Device, chosen func(...string) bool) (suite []*harness.Workload, usual string) {
	basic, usual := suites.GPUSuite, "torch,jax"
	onXLA := strings.HasPrefix(dev.Info().Spec, "xla:")
	if nuts.OnCPU(dev) {
		basic, usual = suites.CPUSuite, "onnxruntime,jax,numpy,gomlx,gonum"
	} else if onXLA {
		basic, usual = suites.XLASuite, "jax"
	}
	build := func(folder string) []*harness.Workload {
		if onXLA { // JAX, the only peer there, does not generate
			return basic(*shrink, folder)
		}
		return suites.WithText(basic(*shrink, folder), *shrink, folder)
	}
	isChosen := func(w *harness.Workload) bool { return chosen(w.Name, w.Section) }
	folder := *models
	if folder == "" && slices.ContainsFunc(build("."), func(w *harness.Workload) bool { return w.Model != "" && isChosen(w) }) {
		var err error
		if folder, err = peers.SeededModels(ctx, config.Python); err != nil {
			note("leaving out the models; see -models: %v", err)
		}
	}
	suite = build(folder)
	if nuts.OnCPU(dev) {
		suite = append(suite, suites.Latencies()...)
	}
	if sampled := dev.Info().GPU || nuts.OnCPU(dev); sampled && *names == "" {
		posteriors, err := suites.SamplerSuite(dev, *config)
		if err != nil && chosen("NUTS", "Sampling") {
			note("leaving out NUTS: %v", err)
		}
		suite = append(suite, posteriors...)
	}
	keep := map[*harness.Workload]bool{}
	for _, w := range suite {
		if isChosen(w) {
			keep[w] = true
			if *kernels {
				keep[w.Copy], keep[w.Product] = true, true
			}
		}
	}
	return slices.DeleteFunc(suite, func(w *harness.Workload) bool { return !keep[w] }), usual
}

// startPeers returns those of a list that start, and the errors of the others.
func startPeers(ctx context.Context, dev *axle.Device, list string) ([]harness.Peer, error) {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	started, errs := make([]harness.Peer, len(names)), make([]error, len(names))
	var all sync.WaitGroup
	for i, name := range names {
		started[i] = peers.GoPeer(name, dev)
		if started[i] == nil && name != "none" {
			all.Go(func() {
				var p *peers.Python
				if p, errs[i] = peers.StartPython(ctx, config.Python, name, dev.Info().GPU); errs[i] == nil {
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
