// Eightschools estimates the effect of coaching on test scores in eight schools (Rubin, 1981), with a
// hierarchical model, and prints the summary of the posterior.
//
//	go run ./examples/eightschools [--device cpu] [--chains 4] [--draws 1000] [--plot schools.png] [--csv schools]
//	go run ./examples/eightschools --centred
//
// The centred form is the same posterior, but in a shape that the sampler cannot follow: see its warnings.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/mcmc/mcmcplot"
)

type options struct {
	device, plot, csv string
	centred           bool
	sampler           mcmc.Options
}

func main() {
	var o options
	flag.StringVar(&o.device, "device", "cpu", `where to sample; "axle devices" lists the choices. A GPU pays with thousands of chains`)
	flag.IntVar(&o.sampler.Chains, "chains", 4, "number of chains")
	flag.IntVar(&o.sampler.Draws, "draws", 1000, "draws in each chain, after warm-up")
	flag.Uint64Var(&o.sampler.Seed, "seed", 1, "seed of the sampler")
	flag.BoolVar(&o.centred, "centred", false, "sample the schools' effects directly, which diverges")
	flag.StringVar(&o.plot, "plot", "", "draw mu and tau in this `file`: .png, .svg or .pdf")
	flag.StringVar(&o.csv, "csv", "", "save the draws as Stan CSV files, `prefix`_1.csv and so on")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// model has each school's true effect theta drawn from Normal(mu, tau), and then measured with a known error.
func model(dev *axle.Device, centred bool) mcmc.Model {
	measured := axle.FromSlice(dev, []float64{28, 8, -3, 7, -1, 1, 18, 12})
	errors := axle.FromSlice(dev, []float64{15, 10, 16, 11, 9, 11, 10, 18})
	rest := func(v mcmc.Values, theta *axle.Tensor) *axle.Tensor {
		return dist.Normal(theta, errors).LogProb(measured).Sum().
			Add(dist.Normal(0, 5).LogProb(v["mu"])).
			Add(dist.HalfCauchy(5).LogProb(v["tau"]))
	}
	mu, tau := mcmc.Param{Name: "mu"}, mcmc.Param{Name: "tau", Constraint: mcmc.Positive()}
	if centred {
		return mcmc.Model{
			Params: []mcmc.Param{mu, tau, {Name: "theta", Shape: []int{8}}},
			LogDensity: func(v mcmc.Values) *axle.Tensor {
				return dist.Normal(v["mu"], v["tau"]).LogProb(v["theta"]).Sum().Add(rest(v, v["theta"]))
			},
		}
	}
	// The standardised effects z keep their scale however small tau is, so one step size suits everywhere.
	theta := func(v mcmc.Values) *axle.Tensor { return v["z"].Mul(v["tau"]).Add(v["mu"]) }
	return mcmc.Model{
		Params: []mcmc.Param{mu, tau, {Name: "z", Shape: []int{8}}},
		LogDensity: func(v mcmc.Values) *axle.Tensor {
			return dist.Normal(0, 1).LogProb(v["z"]).Sum().Add(rest(v, theta(v)))
		},
		Derived: func(v mcmc.Values) mcmc.Values { return mcmc.Values{"theta": theta(v)} },
	}
}

func run(ctx context.Context, o options, stdout io.Writer) error {
	dev, err := axle.Open(o.device)
	if err != nil {
		return err
	}
	defer dev.Close()

	o.sampler.TargetAccept = 0.95 // shorter steps than usual, for the long tail of tau
	result, err := mcmc.Sample(ctx, dev, model(dev, o.centred), o.sampler)
	if result != nil && result.Draws > 0 { // an interrupted run has the draws so far
		fmt.Fprintf(stdout, "device: %s (%s)\n%v\n", dev.Info().Spec, dev.Info().Name, result)
	}
	if err == nil && o.csv != "" {
		_, err = result.SaveStanCSV(o.csv)
	}
	if err == nil && o.plot != "" {
		err = mcmcplot.Save(o.plot, result, "mu", "tau")
	}
	return err
}
