// Sampler compares axle's NUTS with CmdStan's on a CPU, or with NumPyro's on a GPU, in the smallest
// bulk effective sample size per second. Warm-up counts and compilation does not, on both sides.
//
//	go run -C bench ./sampler -device cpu -posteriors FOLDER -cmdstan "$CMDSTAN"
//	go run -C bench ./sampler -device vulkan
package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/posteriors"
	"github.com/axle/axle/mcmc"
)

var (
	device  = flag.String("device", "auto", "axle's device; the peer is NumPyro unless it is a CPU")
	data    = flag.String("posteriors", "", "on a CPU, the `folder` with NAME/data.json for each of the eight posteriors from posteriordb")
	cmdstan = flag.String("cmdstan", os.Getenv("CMDSTAN"), "CmdStan's `folder`")
	python  = flag.String("python", "python3", "the interpreter that has NumPyro")
	work    = flag.String("work", filepath.Join(os.TempDir(), "axle-sampler"), "the `folder` for the peers' programs, which are built once")
	filter  = flag.String("run", "", "only the posteriors whose names match this `pattern`")
	seeds   = flag.Int("seeds", 3, "runs of each side, of which the median counts; no more follow one of over 2 s")
)

//go:embed peers/*.stan peers/*.py
var programs embed.FS

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compareAll(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sampler:", err)
		os.Exit(1)
	}
}

// job is one posterior, at the size that both sides run it.
type job struct {
	name string
	posteriors.Posterior
	mcmc.Options
}

// run is what one side made of a job.
type run struct {
	stats            []mcmc.Stat // of the parameters, in the model's order
	elapsed, compile time.Duration
	metric           mcmc.Metric
}

func (r run) rate() float64 {
	least := math.Inf(1)
	for _, s := range r.stats {
		least = min(least, s.ESSBulk)
	}
	return least / r.elapsed.Seconds()
}

// peer runs a job with the given metric.
type peer func(ctx context.Context, j job, dataFile string) (run, error)

func jobs(onCPU bool) (all []job, err error) {
	if !onCPU {
		return []job{
			{"eight schools, 4096 chains", posteriors.EightSchools, mcmc.Options{Chains: 4096, Warmup: 500, Draws: 500}},
			{"regression 4000x8, 1024 chains", posteriors.Simulated(4000, 8), mcmc.Options{Chains: 1024, Warmup: 500, Draws: 500}},
		}, nil
	}
	for _, name := range posteriors.Names {
		p, err := posteriors.Load(*data, name)
		if err != nil {
			return nil, fmt.Errorf("%w; see -posteriors", err)
		}
		short, _, _ := strings.Cut(name, "-")
		all = append(all, job{short, p, mcmc.Options{Chains: 4, Warmup: 1000, Draws: 1000}})
	}
	return all, nil
}

func compareAll(ctx context.Context) (err error) {
	pattern, err := regexp.Compile(*filter)
	if err != nil {
		return err
	}
	d, err := axle.Open(*device, axle.WithCacheDir(""))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	onCPU, other := strings.HasPrefix(d.Info().Spec, "cpu"), peer(runNumPyro)
	if onCPU {
		other = runStan
	}
	all, err := jobs(onCPU)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer func() { err = errors.Join(err, table.Flush()) }()
	_, _ = fmt.Fprintf(table, "%s\tmetric\tseconds\tESS/s\tpeer, same metric\tratio\tpeer, default\tratio\tcompile: axle\tpeer\n", d.Info().Name)
	var logs [2]float64
	all = slices.DeleteFunc(all, func(j job) bool { return !pattern.MatchString(j.name) })
	for _, j := range all {
		ours, theirs, err := compare(ctx, d, j, other)
		if err != nil {
			return fmt.Errorf("%s: %w", j.name, err)
		}
		_, _ = fmt.Fprintf(table, "%s\t%v\t%.3f\t%.0f\t", j.name, ours.metric, ours.elapsed.Seconds(), ours.rate())
		for i, r := range theirs {
			logs[i] += math.Log(ours.rate()/r.rate()) / float64(len(all))
			_, _ = fmt.Fprintf(table, "%.0f\t%.1f\t", r.rate(), ours.rate()/r.rate())
		}
		_, _ = fmt.Fprintf(table, "%.2f s\t%.0f s\n", ours.compile.Seconds(), theirs[0].compile.Seconds())
	}
	_, _ = fmt.Fprintf(table, "geometric mean\t\t\t\t\t%.1f\t\t%.1f\t\t\n", math.Exp(logs[0]), math.Exp(logs[1]))
	return nil
}

// compare runs axle with its defaults, and the peer with the metric that axle chose and with its own default.
func compare(ctx context.Context, d *axle.Device, j job, other peer) (ours run, theirs [2]run, err error) {
	if ours, err = median(j, func(j job) (run, error) { return runAxle(ctx, d, j) }); err != nil {
		return ours, theirs, err
	}
	text, err := json.Marshal(j.Posterior)
	if err != nil {
		return ours, theirs, err
	}
	dataFile := filepath.Join(*work, "data.json")
	if err := errors.Join(os.MkdirAll(*work, 0o700), os.WriteFile(dataFile, text, 0o600)); err != nil {
		return ours, theirs, err
	}
	for i, metric := range []mcmc.Metric{ours.metric, mcmc.Diagonal} {
		if j.Metric = metric; i > 0 && metric == ours.metric {
			theirs[i] = theirs[0]
		} else if theirs[i], err = median(j, func(j job) (run, error) { return other(ctx, j, dataFile) }); err != nil {
			return ours, theirs, err
		}
		if err := agree(ours.stats, theirs[i].stats); err != nil {
			return ours, theirs, err
		}
	}
	return ours, theirs, nil
}

// median runs a job with several seeds. The compile time is that of the first.
func median(j job, once func(job) (run, error)) (run, error) {
	var runs []run
	for j.Seed = 1; len(runs) == 0 || len(runs) < *seeds && runs[0].elapsed < 2*time.Second; j.Seed++ {
		r, err := once(j)
		if err != nil {
			return r, err
		}
		runs = append(runs, r)
	}
	compile := runs[0].compile
	slices.SortFunc(runs, func(x, y run) int { return int(math.Copysign(1, x.rate()-y.rate())) })
	runs[len(runs)/2].compile = compile
	return runs[len(runs)/2], nil
}

func agree(ours, theirs []mcmc.Stat) error {
	if len(ours) != len(theirs) {
		return fmt.Errorf("axle has %d parameters and the peer %d", len(ours), len(theirs))
	}
	for i, s := range ours {
		// With millions of draws, the bias that a few divergences leave is larger than the Monte Carlo error.
		if allowed := 5*math.Hypot(s.MCSE, theirs[i].MCSE) + s.SD/100; !(math.Abs(s.Mean-theirs[i].Mean) <= allowed) {
			return fmt.Errorf("the means of %s differ: %v and the peer's %v", s.Name, s.Mean, theirs[i].Mean)
		}
	}
	return nil
}

func runAxle(ctx context.Context, d *axle.Device, j job) (run, error) {
	m := j.Model(d)
	m.Derived = nil
	d.ResetStats()
	began := time.Now()
	r, err := mcmc.Sample(ctx, d, m, j.Options)
	if err != nil {
		return run{}, err
	}
	elapsed, s := time.Since(began), d.Stats()
	fmt.Fprintf(os.Stderr, "%s, seed %d: %v in all, %v compiling, %v on the device, %d launches\n", j.name, j.Seed, elapsed, s.CompileTime, s.DeviceTime, s.Launches)
	return run{r.Summary(), elapsed - s.CompileTime, s.CompileTime, r.Metric}, nil
}

// install copies one of the peers' programs to the work folder, unless it is there already, and returns its path.
func install(name string) (string, error) {
	text, err := programs.ReadFile("peers/" + name)
	path := filepath.Join(*work, name)
	if old, _ := os.ReadFile(path); err != nil || string(old) == string(text) {
		return path, err
	}
	return path, os.WriteFile(path, text, 0o600)
}
