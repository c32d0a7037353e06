// Compare times axle beside other libraries, checks that their results agree, and prints the ratios to the fastest as
// Markdown tables. A peer that fails is named in its row and the run goes on; the exit status is then 1.
//
//	go run -C bench ./compare -device vulkan
//	go run -C bench ./compare -device cpu -models FOLDER -posteriors FOLDER -cmdstan FOLDER
//	go run -C bench ./compare -device cpu -run softmax -peers jax -kernels
package main

import (
	"cmp"
	"context"
	"encoding/json"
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
	"github.com/axle/axle/bench"
	"github.com/axle/axle/bench/internal/nuts"
)

var (
	device  = flag.String("device", "auto", "axle's device; the peers use a GPU if it is one")
	names   = flag.String("peers", "", "the libraries to compare with, separated by commas, or none (default: those that suit the device)")
	filter  = flag.String("run", "", "only the workloads whose names or tables' titles match this `pattern`")
	skip    = flag.String("skip", "", "leave out those that match this `pattern`")
	models  = flag.String("models", "", "the `folder` of ONNX models that peers/seeded_models.py fills or, for a CPU, scripts/check_models.py (default: export the former once)")
	shrink  = flag.Int("shrink", 1, "divide the sides of the single ops by this, for a small device")
	round   = flag.Float64("round", 0.02, "`seconds` in each of the five timed rounds, and in the warm-up")
	turns   = flag.Int("turns", 0, "how often the libraries take turns at those rounds (default: 3 on a CPU, else 1)")
	kernels = flag.Bool("kernels", false, "also give each kernel's share of the machine's peaks")
	output  = flag.String("json", "", "write every measurement to this `file` too")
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
	bench.ServeIfChild()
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
	dev, err := axle.Open(*device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()

	suite, usual := suiteFor(ctx, dev, chosen)
	latencies := nuts.OnCPU(dev) && chosen("latency")
	if len(suite) == 0 && !latencies {
		return fmt.Errorf("no workload matches %q", *filter)
	}
	peers, err := startPeers(ctx, dev, cmp.Or(*names, usual))
	defer func() {
		for _, p := range peers {
			err = errors.Join(err, p.Close())
		}
	}()
	if err != nil {
		note("%v", err)
	}
	c := &bench.Comparison{Device: dev, Peers: peers, Timeout: *timeout, Turns: *turns, Kernels: *kernels}
	if *turns == 0 && nuts.OnCPU(dev) {
		c.Turns = 3
	}
	c.Method = bench.Method{Warmup: *round, Round: *round, Rounds: 5}
	if dev.Info().GPU && len(peers) == 0 {
		c.Method.Warmup = max(*round, gpuWarmup)
	} else if dev.Info().GPU {
		note("the peers are compiling")
		c.Prepare(ctx, suite, *workers, func(p bench.Peer, w *bench.Workload) {
			if *verbose {
				note("%s has compiled %s", p.Name(), w.Name)
			}
		})
		note("timing")
	}
	report, failure := c.Run(ctx, os.Stdout, suite)
	err = errors.Join(err, failure, save(report))
	if latencies && ctx.Err() == nil {
		fmt.Print("\n### Latency\n\n")
		err = errors.Join(err, bench.Latencies(ctx, os.Stdout, dev, c.Method))
	}
	return err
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
func suiteFor(ctx context.Context, dev *axle.Device, chosen func(...string) bool) (suite []*bench.Workload, peers string) {
	build, peers := bench.GPUSuite, "torch,jax"
	if nuts.OnCPU(dev) {
		build, peers = bench.CPUSuite, "onnxruntime,jax,numpy,gomlx,gonum"
	} else if strings.HasPrefix(dev.Info().Spec, "xla:") {
		build, peers = bench.XLASuite, "jax"
	}
	isChosen := func(w *bench.Workload) bool { return chosen(w.Name, w.Section) }
	folder := *models
	if folder == "" && slices.ContainsFunc(build(*shrink, "."), func(w *bench.Workload) bool { return w.Model != "" && isChosen(w) }) {
		var err error
		if folder, err = bench.SeededModels(ctx, config.Python); err != nil {
			note("leaving out the models; see -models: %v", err)
		}
	}
	suite = build(*shrink, folder)
	if sampled := dev.Info().GPU || nuts.OnCPU(dev); sampled && *names == "" {
		posteriors, err := bench.SamplerSuite(dev, *config)
		if err != nil && chosen("NUTS", "Sampling") {
			note("leaving out NUTS: %v", err)
		}
		suite = append(suite, posteriors...)
	}
	keep := map[*bench.Workload]bool{}
	for _, w := range suite {
		if isChosen(w) {
			keep[w] = true
			if *kernels {
				keep[w.Copy], keep[w.Product] = true, true
			}
		}
	}
	return slices.DeleteFunc(suite, func(w *bench.Workload) bool { return !keep[w] }), peers
}

// startPeers returns those of a list that start, and the errors of the others.
func startPeers(ctx context.Context, dev *axle.Device, list string) ([]bench.Peer, error) {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	peers, errs := make([]bench.Peer, len(names)), make([]error, len(names))
	var all sync.WaitGroup
	for i, name := range names {
		if peers[i] = bench.GoPeer(name, dev); peers[i] == nil && name != "none" {
			all.Go(func() {
				var p *bench.Python
				if p, errs[i] = bench.StartPython(ctx, config.Python, name, dev.Info().GPU); errs[i] == nil {
					peers[i] = p
				}
			})
		}
	}
	all.Wait()
	return slices.DeleteFunc(peers, func(p bench.Peer) bool { return p == nil }), errors.Join(errs...)
}

func save(report bench.Report) error {
	if *output == "" {
		return nil
	}
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return os.WriteFile(*output, append(text, '\n'), 0o666)
}
