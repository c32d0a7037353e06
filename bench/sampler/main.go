// Sampler compares axle's NUTS with CmdStan's on a CPU, or with NumPyro's on a GPU, in the smallest
// bulk effective sample size per second. Warm-up counts and compilation does not, on both sides.
//
//	go run -C bench ./sampler -device cpu -posteriors FOLDER -cmdstan "$CMDSTAN"
//	go run -C bench ./sampler -device vulkan
//
// Given a copy of posteriordb, it runs a GPU's real models instead or, with -startup, times whole processes.
//
//	go run -C bench ./sampler -device cuda -database FOLDER
//	go run -C bench ./sampler -device cuda -database FOLDER -startup
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"text/tabwriter"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/internal/nuts"
	"github.com/axle/axle/mcmc"
)

var (
	device = flag.String("device", "auto", "axle's device; the peer is NumPyro unless it is a CPU")
	filter = flag.String("run", "", "only the posteriors whose names match this `pattern`")
	config = nuts.Flags()

	database = flag.String("database", "", "the `folder` of a copy of posteriordb's repository")
	pause    = flag.Bool("pause", false, "with -database, wait for a line of input between compiling and timing")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sampler:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	pattern, err := regexp.Compile(*filter)
	switch {
	case err != nil:
		return err
	case *once != "":
		return sampleOnce(ctx, *once)
	case *startup:
		return compareStartups(ctx, pattern)
	case *database != "":
		return compareRealModels(ctx, pattern)
	}
	return compareAll(ctx, pattern)
}

func compareAll(ctx context.Context, pattern *regexp.Regexp) (err error) {
	d, err := axle.Open(*device, axle.WithCacheDir(""))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	all, err := config.Jobs(d)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer func() { err = errors.Join(err, table.Flush()) }()
	_, _ = fmt.Fprintf(table, "%s\tmetric\tseconds\tESS/s\tpeer, same metric\tratio\tpeer, default\tratio\tCompile: axle\tpeer\n", d.Info().Name)
	var logs [2]float64
	all = slices.DeleteFunc(all, func(j nuts.Job) bool { return !pattern.MatchString(j.Name) })
	for _, j := range all {
		ours, theirs, err := compare(ctx, d, j)
		if err != nil {
			return fmt.Errorf("%s: %w", j.Name, err)
		}
		_, _ = fmt.Fprintf(table, "%s\t%v\t%.3f\t%.0f\t", j.Name, ours.Metric, ours.Elapsed.Seconds(), ours.Rate())
		for i, r := range theirs {
			logs[i] += math.Log(ours.Rate()/r.Rate()) / float64(len(all))
			_, _ = fmt.Fprintf(table, "%.0f\t%.1f\t", r.Rate(), ours.Rate()/r.Rate())
		}
		_, _ = fmt.Fprintf(table, "%.2f s\t%.0f s\n", ours.Compile.Seconds(), theirs[0].Compile.Seconds())
	}
	_, _ = fmt.Fprintf(table, "geometric mean\t\t\t\t\t%.1f\t\t%.1f\t\t\n", math.Exp(logs[0]), math.Exp(logs[1]))
	return nil
}

// compare runs axle with its defaults, and the peer with the metric that axle chose and with its own default.
func compare(ctx context.Context, d *axle.Device, j nuts.Job) (ours nuts.Run, theirs [2]nuts.Run, err error) {
	if ours, err = config.Axle(ctx, d, j); err != nil {
		return ours, theirs, err
	}
	theirs[0], err = config.Peer(ctx, d, j, ours.Metric, ours)
	if theirs[1] = theirs[0]; err == nil && ours.Metric != mcmc.Diagonal {
		theirs[1], err = config.Peer(ctx, d, j, mcmc.Diagonal, ours)
	}
	return ours, theirs, err
}
