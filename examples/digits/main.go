// Digits trains a neural network to read handwritten digits, on the best device present.
// It saves the weights, loads them again, and reports their accuracy on images that training never saw.
//
//	go run ./examples/digits [--device cpu] [--epochs 30] [--seed 1] [--out digits.safetensors]
//	go run ./examples/digits --load digits.safetensors
//
// The network and its training step are in internal/digits/model.go. The images are the UCI optical digits of
// E. Alpaydin and C. Kaynak (CC BY 4.0), as scikit-learn ships them.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/digits"
	"github.com/axle/axle/random"
	"github.com/axle/axle/tensorio"
)

type options struct {
	device, out, load string
	epochs            uint
	seed              uint64
}

func main() {
	var o options
	flag.StringVar(&o.device, "device", "auto", `where to train; "axle devices" lists the choices`)
	flag.UintVar(&o.epochs, "epochs", defaultEpochs, "passes over the training images")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the first weights and of the shuffles")
	flag.StringVar(&o.out, "out", "digits.safetensors", "`file` for the weights, .safetensors or .npz")
	flag.StringVar(&o.load, "load", "", "score the weights in this `file`, without training")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	if err := run(o, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const defaultEpochs = 30

func run(o options, stdout, stderr io.Writer) error {
	dev, err := axle.Open(o.device)
	if err != nil {
		return err
	}
	defer dev.Close() // and with it every tensor
	fmt.Fprintf(stdout, "device: %s (%s)\n", dev.Info().Spec, dev.Info().Name)

	training, heldOut, err := digits.Load(dev)
	if err != nil {
		return err
	}
	if o.load == "" {
		start := time.Now()
		weights, err := train(training, random.Key(dev, o.seed), int(o.epochs), stderr)
		if err != nil {
			return err
		}
		fmt.Fprintf(stdout, "trained on %d images for %d epochs in %.1f s\n", training.Labels.Size(), o.epochs, time.Since(start).Seconds())
		if err := tensorio.Save(o.out, weights); err != nil {
			return err
		}
		fmt.Fprintf(stdout, "saved the weights in %s\n", o.out)
		o.load = o.out
	}
	correct, err := score(dev, o.load, heldOut)
	if err != nil {
		return err
	}
	total := heldOut.Labels.Size()
	fmt.Fprintf(stdout, "held-out accuracy: %.1f%% (%d of %d), with the weights loaded from %s\n",
		100*float64(correct)/float64(total), correct, total, o.load)
	return nil
}

func train(data digits.Set, key *axle.Tensor, epochs int, progress io.Writer) (map[string]*axle.Tensor, error) {
	// Jit traces this once and replays it. The images are captured, so only row numbers are passed in.
	step := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
		rows, state := in[0], in[1:]
		return digits.Step(append([]*axle.Tensor{data.Images.Take(rows, 0), data.Labels.Take(rows, 0)}, state...)...)
	})
	keys := random.Split(key, 2)
	state := digits.Init(keys[0])

	bar := progressbar.NewOptions(epochs, progressbar.OptionSetWriter(progress), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(30))
	defer fmt.Fprintln(progress)
	for epoch := range epochs {
		order := random.Permutation(random.Fold(keys[1], epoch), data.Labels.Size())
		if err := axle.Eval(context.Background(), order); err != nil {
			return nil, err
		}
		var losses []*axle.Tensor
		for start := 0; start+digits.Batch <= order.Size(); start += digits.Batch {
			in := append([]*axle.Tensor{order.Slice(0, start, start+digits.Batch)}, state...)
			out := step(in...)
			closeAll(in...) // which lets the step overwrite the old state
			losses, state = append(losses, out[0]), out[1:]
		}
		// Nothing has waited for the device since the shuffle, and this is the one read of the epoch.
		loss, err := axle.Item[float32](axle.Stack(0, losses...).Mean())
		if err != nil {
			return nil, err
		}
		closeAll(append(losses, order)...)
		bar.Describe(fmt.Sprintf("loss %.4f", loss))
		_ = bar.Add(1) // training need not stop if the bar cannot be drawn
	}

	weights := map[string]*axle.Tensor{}
	for i, name := range digits.Names {
		weights[name] = state[i]
	}
	return weights, nil
}

func closeAll(tensors ...*axle.Tensor) {
	for _, t := range tensors {
		t.Close()
	}
}

// score counts the images that the weights in a file get right.
func score(dev *axle.Device, path string, data digits.Set) (int, error) {
	weights, err := tensorio.Load(dev, path)
	if err != nil {
		return 0, err
	}
	var params []*axle.Tensor
	for _, name := range digits.Names {
		if weights[name] == nil {
			return 0, fmt.Errorf("%s has no tensor named %q, so this example did not save it", path, name)
		}
		params = append(params, weights[name])
	}
	return digits.Correct(params, data)
}
