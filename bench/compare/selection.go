package main

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/internal/nuts"
	"github.com/axle/axle/bench/ops"
	"github.com/axle/axle/bench/peers"
	"github.com/axle/axle/bench/suites"
)

// selection returns whether the flags choose something with the given names.
func selection() (func(names ...string) bool, error) {
	wanted, err := regexp.Compile(*filter)
	unwanted, failure := regexp.Compile(cmp.Or(*skip, "^$"))
	return func(names ...string) bool {
		return slices.ContainsFunc(names, wanted.MatchString) && !slices.ContainsFunc(names, unwanted.MatchString)
	}, errors.Join(err, failure)
}

// usualSuite returns the default of -suite.
func usualSuite(dev *axle.Device) string {
	switch {
	case nuts.OnCPU(dev):
		return "cpu"
	case strings.HasPrefix(dev.Info().Spec, "xla:"):
		return "xla"
	}
	return "gpu"
}

// suiteFor returns the chosen workloads of a suite, and its usual peers with the likeliest winner first.
func suiteFor(dev *axle.Device, kind string, chosen func(...string) bool) (suite []*harness.Workload, usual string) {
	folder := *models
	if folder == "" {
		if seeded, err := peers.SeededFolder(); err != nil {
			note("leaving out the models; see -models: %v", err)
		} else {
			folder = seeded
		}
	}
	switch kind {
	case "cpu":
		suite = append(suites.CPUSuite(*shrink, folder), suites.Latencies()...)
		usual = "onnxruntime,jax,numpy,gomlx,gonum"
	case "ops":
		suite, usual = ops.Suite(dev, ops.Sizes(dev, *shrink)...), "torch,numpy,jax"
		if dev.Info().GPU {
			usual = "torch,jax"
		}
	case "tabular":
		suite, usual = suites.TabularSuite(*shrink, folder), "onnxruntime"
	case "zoo":
		var err error
		if suite, err = suites.ZooSuite(folder); err != nil {
			note("scripts/zoo.py fills the folder of -models: %v", err)
		}
		return selected(suite, chosen), "onnxruntime"
	case "xla":
		suite, usual = suites.XLASuite(*shrink, folder), "jax"
	default:
		suite, usual = suites.GPUSuite(*shrink, folder), "torch,jax"
	}
	if sampled := dev.Info().GPU || nuts.OnCPU(dev); sampled && kind != "ops" && (*names == "" || *names == "none") {
		posteriors, err := suites.SamplerSuite(dev, *config, *names == "")
		if err != nil && chosen("NUTS", "Sampling") {
			note("leaving out NUTS: %v", err)
		}
		suite = append(suite, posteriors...)
	}
	return selected(suite, chosen), usual
}

// selected keeps the chosen workloads, and those that their rows are worked out from.
func selected(suite []*harness.Workload, chosen func(...string) bool) []*harness.Workload {
	keep := map[*harness.Workload]bool{}
	for _, w := range suite {
		if !chosen(w.Name, w.Section) {
			continue
		}
		keep[w] = true
		for _, part := range w.Parts {
			keep[part] = true
		}
		if *kernels {
			keep[w.Copy], keep[w.Product] = true, true
		}
	}
	return slices.DeleteFunc(suite, func(w *harness.Workload) bool { return !keep[w] })
}
