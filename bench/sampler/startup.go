package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/internal/nuts"
	"github.com/axle/axle/bench/internal/peer"
	"github.com/axle/axle/internal/testing/posteriordb"
	"github.com/axle/axle/internal/testing/posteriors"
	"github.com/axle/axle/mcmc"
)

var (
	startup = flag.Bool("startup", false, "time new processes with the default options, from their start to the summary, on -device and on the CPU")
	once    = flag.String("once", "", "sample the `posterior` as one of those processes does")
	profile = flag.Bool("profile", false, "with -once, sample again and print the dearest kernels")
)

const schools = "eight_schools"

// compareStartups gives the best of some processes, after one that fills the caches of kernels.
func compareStartups(ctx context.Context, pattern *regexp.Regexp) error {
	names := []string{schools}
	for _, p := range posteriordb.All {
		if *database != "" && !p.Long {
			names = append(names, p.Name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !pattern.MatchString(name) })
	devices := []string{*device, "cpu"}
	var filling errgroup.Group
	for _, name := range names {
		for _, spec := range devices {
			filling.Go(func() error {
				_, _, err := timeProcess(ctx, spec, name)
				return err
			})
		}
	}
	if err := filling.Wait(); err != nil {
		return err
	}
	if *pause {
		peer.Pause()
	}
	for _, name := range names {
		best, parts := []float64{math.Inf(1), math.Inf(1)}, make([]string, len(devices))
		for range max(config.Seeds, 1) {
			for i, spec := range devices {
				seconds, text, err := timeProcess(ctx, spec, name)
				if err != nil {
					return err
				}
				if seconds < best[i] {
					best[i], parts[i] = seconds, text
				}
			}
		}
		fmt.Printf("%s: %.3f s, which is %.1f times the CPU's %.3f s\n\t%s\n\t%s\n", name, best[0], best[0]/best[1], best[1], parts[0], parts[1])
	}
	return nil
}

// timeProcess returns the seconds from the start of a process until it has a summary, and its account of them.
func timeProcess(ctx context.Context, spec, name string) (seconds float64, account string, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, "", err
	}
	process := exec.CommandContext(ctx, self, "-device", spec, "-database", *database, "-once", name)
	process.Stderr = os.Stderr
	began := time.Now()
	out, err := process.Output()
	var ended int64
	account, stamp, _ := strings.Cut(string(out), "\n")
	if err == nil {
		_, err = fmt.Sscan(stamp, &ended)
	}
	if err != nil {
		return 0, "", fmt.Errorf("%s on %s: %w", name, spec, err)
	}
	return time.Unix(0, ended).Sub(began).Seconds(), account, nil
}

// sampleOnce prints where its time went, and then the time at which it had the summary.
func sampleOnce(ctx context.Context, name string) (err error) {
	var p posteriors.Posterior = posteriors.EightSchools
	if name != schools {
		if p, err = nuts.FromDatabase(posteriordb.Database(*database), name); err != nil {
			return err
		}
	}
	began := time.Now()
	d, err := axle.Open(*device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	opening := time.Since(began)
	m, o := p.Model(d), mcmc.Options{Chains: *chains, Warmup: *warmup, Draws: *draws}
	r, err := mcmc.Sample(ctx, d, m, o)
	if err != nil {
		return err
	}
	r.Summary()
	ended, s := time.Now(), d.Stats()
	fmt.Printf("%s: opening %.3f s, warm-up %.3f, sampling %.3f, the rest %.3f; %d kernels took %.3f s to plan and load; %d launches, %d reads, %.3f s of waiting; %v metric\n%d\n",
		d.Info().Name, opening.Seconds(), r.WarmupTime.Seconds(), r.SamplingTime.Seconds(), (ended.Sub(began) - opening - r.WarmupTime - r.SamplingTime).Seconds(),
		s.Compiles, s.CompileTime.Seconds(), s.Launches, s.Downloads, s.WaitTime.Seconds(), r.Metric, ended.UnixNano())
	if !*profile {
		return nil
	}
	timed, err := d.Profile(ctx, func() error {
		_, err := mcmc.Sample(ctx, d, m, o)
		return err
	})
	if err != nil {
		return err
	}
	for _, k := range timed.Kernels[:min(len(timed.Kernels), 6)] {
		fmt.Printf("\t%v in %d launches of %s\n", k.Time, k.Launches, k.Name)
	}
	return nil
}
