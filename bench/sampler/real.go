package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/internal/nuts"
	"github.com/axle/axle/bench/internal/peer"
	"github.com/axle/axle/internal/testing/posteriordb"
	"github.com/axle/axle/mcmc"
)

var (
	chains = flag.Int("chains", 0, "with -database, replaces each job's chains")
	warmup = flag.Int("warmup", 0, "and its warm-up iterations")
	draws  = flag.Int("draws", 0, "and its draws")
	limit  = flag.Float64("limit", 0, "with -database, stop NumPyro after so many `times` axle's time; if negative, do not run it")
)

// compareRealModels runs each side with its default metric. NumPyro's processes compile while axle does.
func compareRealModels(ctx context.Context, pattern *regexp.Regexp) (err error) {
	all, err := nuts.RealJobs(posteriordb.Database(*database))
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(j nuts.Job) bool { return !pattern.MatchString(j.Name) })
	var peers []*nuts.NumPyro
	for i := range all {
		j := &all[i]
		j.Chains, j.Warmup, j.Draws, j.Seed = cmp.Or(*chains, j.Chains), cmp.Or(*warmup, j.Warmup), cmp.Or(*draws, j.Draws), 1
		if *limit >= 0 {
			n, err := config.StartNumPyro(ctx, *j)
			if err != nil {
				return err
			}
			defer n.Close()
			peers = append(peers, n)
		}
	}
	d, err := axle.Open(*device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	var compiling errgroup.Group
	for _, j := range all {
		compiling.Go(func() error { // a run this short reaches the kernels of both metrics that a large model may get
			_, err := mcmc.Sample(ctx, d, j.Model(d), mcmc.Options{Chains: j.Chains, Warmup: 31, Draws: 1, Metric: mcmc.LowRank})
			return err
		})
	}
	if err := compiling.Wait(); err != nil {
		return err
	}
	for _, n := range peers {
		if err := n.Compiled(); err != nil {
			return err
		}
	}
	if *pause {
		peer.Pause()
	}

	ours := make([]nuts.Run, len(all))
	for i, j := range all {
		if ours[i], err = config.Axle(ctx, d, j); err != nil {
			return fmt.Errorf("%s: %w", j.Name, err)
		}
		fmt.Printf("%s on %s, %d chains of %d + %d: axle %s with the %v metric\n", j.Name, d.Info().Name, j.Chains, j.Warmup, j.Draws, describe(ours[i]), ours[i].Metric)
	}
	for i, n := range peers {
		err = errors.Join(err, compareReal(all[i].Name, ours[i], n))
	}
	return err
}

func compareReal(name string, ours nuts.Run, n *nuts.NumPyro) error {
	defer n.Close()
	theirs, err := n.Run(time.Duration(*limit * float64(ours.Elapsed)))
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		fmt.Printf("%s: NumPyro had not finished after %.1f s, which is %g times axle's time\n", name, *limit*ours.Elapsed.Seconds(), *limit)
		return nil
	case err != nil:
		return err
	}
	fmt.Printf("%s: NumPyro %s; ratio %.1f\n", name, describe(theirs), ours.Rate()/theirs.Rate())
	return nuts.Agree(ours, theirs)
}

func describe(r nuts.Run) string {
	return fmt.Sprintf("%.0f ESS/s (ESS %.0f in %.2f s, besides %.1f s of compiling)", r.Rate(), r.ESS(), r.Elapsed.Seconds(), r.Compile.Seconds())
}
