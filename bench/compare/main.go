// Compare times axle beside other libraries, checks that their results agree, and prints the ratios.
//
//	go run -C bench ./compare -device vulkan -peers torch
//	go run -C bench ./compare -device cpu -peers numpy,gonum,gomlx
//	go run -C bench ./compare -device cpu -models FOLDER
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
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/bench"
)

var (
	device = flag.String("device", "auto", "axle's device; the peers use a GPU if it is one")
	names  = flag.String("peers", "", "the libraries to compare with, separated by commas, or none (default: those that suit the device)")
	python = flag.String("python", "python3", "the interpreter that has them")
	filter = flag.String("run", "", "only the workloads whose names match this `pattern`")
	models = flag.String("models", "", "time the ONNX models in this `folder`, which scripts/check_models.py fills (for torch, peers/seeded_models.py), instead of single ops")
	shrink = flag.Int("shrink", 1, "divide the sides of the workloads by this, for a small device")
	round  = flag.Float64("round", 0.1, "`seconds` in each of the five timed rounds, and in the warm-up")
)

// gpuWarmup is the seconds of work that bring an idle GPU's clock back up, with room to spare.
const gpuWarmup = 0.5

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	pattern, err := regexp.Compile(*filter)
	if err != nil {
		return err
	}
	if *shrink < 1 || *shrink > 256 {
		return fmt.Errorf("-shrink %d is not from 1 to 256", *shrink)
	}
	dev, err := axle.Open(*device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()

	suite, usual, onCPU := bench.GPUSuite(*shrink), "torch", strings.HasPrefix(dev.Info().Spec, "cpu")
	if onCPU {
		suite, usual = bench.CPUSuite(*shrink), "numpy,gonum,gomlx"
	} else if strings.HasPrefix(dev.Info().Spec, "xla:") {
		suite, usual = bench.XLASuite(*shrink), "jax"
	}
	if *models != "" {
		suite, usual, onCPU = bench.ModelSuite(*models), "onnxruntime", false
		if dev.Info().GPU {
			suite, usual = bench.GPUModelSuite(*models), "torch"
		}
	}
	suite = slices.DeleteFunc(suite, func(w *bench.Workload) bool { return !pattern.MatchString(w.Name) })
	latencies := onCPU && pattern.MatchString("latency")
	if len(suite) == 0 && !latencies {
		return fmt.Errorf("no workload matches %q", *filter)
	}
	var peers, goPeers []bench.Peer
	for name := range strings.FieldsFuncSeq(cmp.Or(*names, usual), func(r rune) bool { return r == ',' }) {
		if peer := bench.GoPeer(name, dev); peer != nil {
			goPeers = append(goPeers, peer)
			continue
		}
		if name == "none" {
			continue
		}
		peer, failure := bench.StartPython(ctx, *python, name, dev.Info().GPU)
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, peer.Close()) }()
		peers = append(peers, peer)
	}

	method := bench.Method{Warmup: *round, Round: *round, Rounds: 5}
	if dev.Info().GPU {
		method.Warmup = max(*round, gpuWarmup)
	}
	if len(suite) > 0 && (len(peers) > 0 || len(goPeers) == 0) {
		err = bench.Compare(ctx, os.Stdout, dev, peers, suite, method)
	}
	if len(suite) > 0 && len(goPeers) > 0 {
		fmt.Println()
		err = errors.Join(err, bench.Compare(ctx, os.Stdout, dev, goPeers, bench.AgainstGo(suite), method))
	}
	if latencies {
		fmt.Println()
		err = errors.Join(err, bench.Latencies(ctx, os.Stdout, dev, method))
	}
	return err
}
