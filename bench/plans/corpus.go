package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/suites"
	"github.com/axle/axle/internal/testing/nested"
	"github.com/axle/axle/internal/testing/posteriors"
	"github.com/axle/axle/mcmc"
)

// program is something that compiles graphs. Its name is FAMILY/MEMBER.
type program struct {
	name         string
	run          func(context.Context, *axle.Device) error
	needsResults bool // what it compiles next depends on values that it reads
}

func corpus(modelFolder string) []program {
	return slices.Concat(opPrograms(), controlPrograms(), benchmarkPrograms(modelFolder), posteriorPrograms())
}

func opPrograms() (all []program) {
	for _, family := range opFamilies {
		for seed := range family.count {
			all = append(all, program{name: fmt.Sprint(family.name, "/", seed), run: func(ctx context.Context, d *axle.Device) error {
				c := &chooser{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), device: d}
				return c.run(ctx, family.make(c))
			}})
		}
	}
	return all
}

func controlPrograms() (all []program) {
	sizes := []nested.Sizes{{M: 2, N: 3}, {M: 70, N: 1}, {M: 4, N: 67}, {M: 2, N: 9000}, {M: 40, N: 5}, {M: 1, N: 300_000}}
	for seed := range uint64(36) {
		all = append(all, program{name: fmt.Sprint("control flow/", seed), run: func(ctx context.Context, d *axle.Device) error {
			inputs := nested.NewInputs(seed, sizes[int(seed)%len(sizes)])
			return axle.Eval(ctx, nested.New(seed, 2, false).Func()(inputs.On(d)...)...)
		}})
	}
	return all
}

func benchmarkPrograms(modelFolder string) (all []program) {
	for i, w := range slices.Concat(suites.CPUSuite(1, modelFolder), suites.GPUSuite(1, modelFolder)) {
		all = append(all, program{name: fmt.Sprint("benchmarks/", i, " ", w.Name), run: w.RunOnce})
	}
	return all
}

func posteriorPrograms() (all []program) {
	for i, p := range []posteriors.Posterior{posteriors.EightSchools, posteriors.Simulated(300, 5)} {
		options := mcmc.Options{Chains: []int{256, 4}[i], Warmup: 30, Draws: 5}
		all = append(all, program{name: "posteriors/" + p.Family(), needsResults: true, run: func(ctx context.Context, d *axle.Device) error {
			_, err := mcmc.Sample(ctx, d, p.Model(d), options)
			return err
		}})
	}
	return all
}
