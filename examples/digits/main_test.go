package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/tensorio"
)

// accuracy runs the example and returns the fraction that it reports.
func accuracy(t *testing.T, o options) float64 {
	t.Helper()
	var stdout strings.Builder
	if err := run(o, &stdout, io.Discard); err != nil {
		t.Fatal(err)
	}
	_, result, _ := strings.Cut(stdout.String(), "% (")
	var correct, total float64
	if _, err := fmt.Sscanf(result, "%g of %g", &correct, &total); err != nil || total != 359 {
		t.Fatalf("no score on 359 images in %q: %v", &stdout, err)
	}
	return correct / total
}

func TestTrainsAndLoadsAgain(t *testing.T) {
	for _, spec := range []string{"cpu", "cpu:portable", "vulkan", "xla:cpu"} {
		t.Run(spec, func(t *testing.T) {
			if testing.Short() && spec != "cpu" {
				t.Skip("-short trains on the CPU alone")
			}
			dev, err := axle.Open(spec)
			if errors.Is(err, axle.ErrUnavailable) {
				t.Skip(err)
			}
			if err != nil {
				t.Fatal(err)
			}
			defer dev.Close()
			path := filepath.Join(t.TempDir(), "digits.safetensors")
			if got := accuracy(t, options{device: spec, epochs: defaultEpochs, seed: 1, out: path}); got < 0.96 {
				t.Errorf("the held-out accuracy is %.3f", got)
			}
			if got := accuracy(t, options{device: "cpu", load: path}); got < 0.96 {
				t.Errorf("loaded on the CPU, the weights score %.3f", got)
			}
		})
	}
}

func TestUntrainedNetworkOnlyGuesses(t *testing.T) {
	if got := accuracy(t, options{device: "cpu", out: filepath.Join(t.TempDir(), "digits.npz")}); got > 0.3 {
		t.Errorf("the held-out accuracy is %.3f", got)
	}
}

func TestOtherWeightsAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.npz")
	if err := tensorio.Save(path, nil); err != nil {
		t.Fatal(err)
	}
	if err := run(options{device: "cpu", load: path}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "hidden.weight") {
		t.Errorf("got %v", err)
	}
}
