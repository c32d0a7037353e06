// Digits trains a neural network to read handwritten digits, on the best device present.
// It saves the weights, loads them again, and reports their accuracy on images that training never saw.
//
//	go run ./examples/digits [--device cpu] [--epochs 30] [--seed 1] [--out digits.safetensors]
//	go run ./examples/digits --load digits.safetensors
//
// The network and its training step are in network/model.go. The images are the UCI optical digits of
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
	"github.com/axle/axle/examples/digits/network"
	"github.com/axle/axle/nn"
	"github.com/axle/axle/random"
	"github.com/axle/axle/tensorio"
)

const (
	defaultEpochs = 30
	firstRate     = 0.02 // the learning rate falls from this to zero, in a straight line
	blanked       = 0.1  // the fraction of pixels that a training step does not see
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

func run(o options, stdout, stderr io.Writer) error {
	dev, err := axle.Open(o.device)
	if err != nil {
		return err
	}
	defer dev.Close() // and with it every tensor
	fmt.Fprintf(stdout, "device: %s (%s)\n", dev.Info().Spec, dev.Info().Name)

	training, heldOut, err := network.Load(dev)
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

func train(data network.Set, key *axle.Tensor, epochs int, progress io.Writer) (map[string]*axle.Tensor, error) {
	keys := random.Split(key, 3)
	state := network.Init(keys[0])
	batches := data.Labels.Size() / network.Batch

	// Jit traces this once and replays it. The images are captured, so a call passes only which ones to use.
	step := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
		number, rows, state := in[0], in[1], in[2:]
		// Blanking other pixels at each step keeps the network from learning its few images by heart.
		images := nn.Dropout(random.Fold(keys[1], number), data.Images.Take(rows, 0), blanked)
		left := number.Cast(axle.Float32).Div(-epochs * batches).Add(1)
		return network.Learn(images, data.Labels.Take(rows, 0), state, left.Mul(firstRate))
	})

	bar := progressbar.NewOptions(epochs, progressbar.OptionSetWriter(progress), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(30))
	defer fmt.Fprintln(progress)
	for epoch := range epochs {
		order := random.Permutation(random.Fold(keys[2], epoch), data.Labels.Size())
		if err := axle.Eval(context.Background(), order); err != nil {
			return nil, err
		}
		var loss *axle.Tensor
		for i := range batches {
			number := axle.Full(key.Device(), axle.Int64, epoch*batches+i)
			in := append([]*axle.Tensor{number, order.Slice(0, i*network.Batch, (i+1)*network.Batch)}, state...)
			out := step(in...)
			axle.Close(append(in, loss)...) // which lets the step overwrite the old state
			loss, state = out[0], out[1:]
		}
		// The steps are only queued, so this read is where the epoch is waited for.
		value, err := axle.Item[float32](loss)
		if err != nil {
			return nil, err
		}
		axle.Close(order, loss)
		bar.Describe(fmt.Sprintf("loss %.4f", value))
		_ = bar.Add(1) // training need not stop if the bar cannot be drawn
	}

	weights := map[string]*axle.Tensor{}
	for i, name := range network.Names {
		weights[name] = state[i]
	}
	return weights, nil
}

// score counts the images that the weights in a file get right.
func score(dev *axle.Device, path string, data network.Set) (int, error) {
	weights, err := tensorio.Load(dev, path)
	if err != nil {
		return 0, err
	}
	var params []*axle.Tensor
	for _, name := range network.Names {
		if weights[name] == nil {
			return 0, fmt.Errorf("%s has no tensor named %q, so this example did not save it", path, name)
		}
		params = append(params, weights[name])
	}
	return network.Correct(params, data)
}
