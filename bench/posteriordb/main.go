// Posteriordb checks axle's NUTS on twelve of posteriordb's posteriors and a survival model, and compares it with CmdStan, nutpie and stanli
// on a CPU. The measure is the smallest bulk effective sample size per CPU second, with each sampler's defaults.
// Warm-up counts. The peers' compilation does not, and nor does axle's once its kernels are cached.
//
//	CMDSTAN=FOLDER BRIDGESTAN=FOLDER go run -C bench ./posteriordb -database FOLDER -python PYTHON
//
// It fails if, at any seed, axle's means or standard deviations differ from those of the reference draws or, without any, a peer's.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/internal/cputime"
	"github.com/axle/axle/internal/testing/posteriordb"
	"github.com/axle/axle/mcmc"
)

var (
	database = flag.String("database", "", "the `folder` of a copy of posteriordb's repository")
	filter   = flag.String("run", "", "only the posteriors whose names match this `pattern`")
	peers    = flag.String("peers", "CmdStan,stanli,nutpie", "the samplers to compare with")
	python   = flag.String("python", "python3", "the interpreter that has arviz, stanio and the peers")
	work     = flag.String("work", filepath.Join(os.TempDir(), "axle-posteriordb"), "the `folder` that keeps the peers' programs and results")
	seeds    = flag.Int("seeds", 5, "runs of axle, of which the median counts")
	metrics  = flag.Bool("metrics", false, "also compare Auto with the best fixed metric")
)

func main() {
	flag.Parse()
	runtime.GOMAXPROCS(1) // so that no thread spends CPU time waiting for another
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compareAll(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "posteriordb:", err)
		os.Exit(1)
	}
}

// run is what a sampler made of a posterior.
type run struct {
	Seconds float64
	Stats   []mcmc.Stat
	metric  mcmc.Metric
}

func (r run) rate() float64 {
	least := math.Inf(1)
	for _, s := range r.Stats {
		least = min(least, s.ESSBulk)
	}
	return least / r.Seconds
}

func chains(p posteriordb.Posterior) int {
	if p.Long {
		return 2
	}
	return 4
}

func compareAll(ctx context.Context) (err error) {
	pattern, err := regexp.Compile(*filter)
	if err != nil {
		return err
	}
	d, err := axle.Open("cpu")
	if err != nil {
		return err
	}
	table, names := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), strings.FieldsFunc(*peers, func(c rune) bool { return c == ',' })
	defer func() { err = errors.Join(err, table.Flush(), d.Close()) }()
	_, _ = fmt.Fprintf(table, "%s\tmetric\tseconds\taxle\t%s\tratio\tlargest z\n", d.Info().Name, strings.Join(names, "\t"))
	var logs, count float64
	for _, p := range posteriordb.All {
		if pattern.MatchString(p.Name) && ctx.Err() == nil {
			row, ratio, failure := compare(ctx, d, p, names)
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", p.Name, failure))
			}
			_, _ = fmt.Fprintf(table, "%s\t%s\n", p.Name, strings.Join(row, "\t"))
			logs, count = logs+math.Log(ratio), count+1
		}
	}
	_, _ = fmt.Fprintf(table, "geometric mean\t\t\t\t%s%.1f\t\n", strings.Repeat("\t", len(names)), math.Exp(logs/count))
	return err
}

// compare returns a row of the table, and the ratio of axle's rate to the fastest peer's.
func compare(ctx context.Context, d *axle.Device, p posteriordb.Posterior, names []string) (row []string, ratio float64, err error) {
	db := posteriordb.Database(*database)
	data, _, err := db.Data(p)
	if err != nil {
		return nil, math.NaN(), fmt.Errorf("%w; see -database", err)
	}
	reference, err := db.Reference(p)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, math.NaN(), err
	}
	m := p.Model(d, data)
	ours, all, err := runAxle(ctx, d, p, m, mcmc.Options{Chains: chains(p)})
	if err != nil {
		return nil, math.NaN(), err
	}
	row, fastest := []string{ours.metric.String(), fmt.Sprintf("%.2f", ours.Seconds), fmt.Sprintf("%.1f", ours.rate())}, 0.0
	for _, name := range names {
		theirs, err := runPeer(ctx, name, db, p)
		if err != nil {
			return row, math.NaN(), err
		}
		row, fastest = append(row, fmt.Sprintf("%.1f", theirs.rate())), max(fastest, theirs.rate())
		if reference == nil {
			reference = theirs.Stats
		}
	}
	ratio = ours.rate() / fastest
	var z float64
	var disagreement error
	for _, stats := range all {
		largest, err := agree(stats, reference)
		z, disagreement = max(z, largest), cmp.Or(disagreement, err)
	}
	row = append(row, fmt.Sprintf("%.1f", ratio), fmt.Sprintf("%.1f", z))
	if *metrics {
		share, err := shareOfBestMetric(ctx, d, p, m, ours)
		return append(row, share), ratio, errors.Join(disagreement, err)
	}
	return row, ratio, disagreement
}

// runAxle returns the median run, with only the parameters that vary, and each run's summary of everything.
func runAxle(ctx context.Context, d *axle.Device, p posteriordb.Posterior, m mcmc.Model, o mcmc.Options) (median run, all [][]mcmc.Stat, err error) {
	var runs []run
	for seed := range max(*seeds, 1) {
		o.Seed = uint64(seed + 1)
		began := cputime.Seconds()
		r, err := mcmc.Sample(ctx, d, m, o)
		if err != nil {
			return run{}, nil, err
		}
		runs = append(runs, run{Seconds: cputime.Seconds() - began, Stats: r.Summary(), metric: r.Metric})
		stats := r.Summary()
		if p.Heavy {
			for i, s := range stats {
				stats[i] = p.Summarize(s.Name, r.Series(s.Name))
			}
		}
		all = append(all, stats)
	}
	ofParams := func(r run) run {
		r.Stats = slices.DeleteFunc(slices.Clone(r.Stats), func(s mcmc.Stat) bool {
			name, _, _ := strings.Cut(s.Name, "[")
			return s.SD == 0 || !slices.ContainsFunc(m.Params, func(p mcmc.Param) bool { return p.Name == name })
		})
		return r
	}
	slices.SortFunc(runs, func(x, y run) int { return cmp.Compare(ofParams(x).rate(), ofParams(y).rate()) })
	return ofParams(runs[len(runs)/2]), all, nil
}

// shareOfBestMetric leaves out Dense for large models, where it takes hours.
func shareOfBestMetric(ctx context.Context, d *axle.Device, p posteriordb.Posterior, m mcmc.Model, auto run) (string, error) {
	kinds := []mcmc.Metric{mcmc.Diagonal, mcmc.LowRank, mcmc.Dense}
	if len(auto.Stats) > 300 {
		kinds = kinds[:2]
	}
	var fixed []run
	for _, kind := range kinds {
		r, _, err := runAxle(ctx, d, p, m, mcmc.Options{Chains: chains(p), Metric: kind})
		if err != nil {
			return "", err
		}
		fixed = append(fixed, r)
	}
	best := slices.MaxFunc(fixed, func(x, y run) int { return cmp.Compare(x.rate(), y.rate()) })
	return fmt.Sprintf("%.2f of %v", auto.rate()/best.rate(), best.metric), nil
}

// agree returns the largest difference of a mean or a standard deviation, in Monte Carlo standard errors.
// Among thousands of elements, that is near 4 by chance. A standard deviation's error does not follow from the bulk ESS:
// draws that swing from side to side settle the mean quickly, and the spread slowly.
func agree(ours, reference []mcmc.Stat) (largest float64, err error) {
	const allowed = 5
	if len(reference) == 0 {
		return math.NaN(), errors.New("it has no reference draws, so it takes a peer to check it")
	}
	for _, want := range reference {
		at := slices.IndexFunc(ours, func(s mcmc.Stat) bool { return s.Name == want.Name })
		if at < 0 {
			return math.NaN(), fmt.Errorf("there are no draws of %s", want.Name)
		}
		s := ours[at]
		z := max(math.Abs(s.Mean-want.Mean)/math.Hypot(s.MCSE, want.MCSE), math.Abs(s.SD-want.SD)/math.Hypot(s.MCSESD, want.MCSESD))
		if largest = max(largest, z); !(z <= allowed) {
			err = fmt.Errorf("%s has mean %.4g and sd %.4g, against %.4g and %.4g", s.Name, s.Mean, s.SD, want.Mean, want.SD)
		}
	}
	return largest, err
}
