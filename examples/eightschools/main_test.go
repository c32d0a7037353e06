package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// exactMu is the posterior mean of mu. Given tau it is normal, which leaves one integral, over tau.
func exactMu() float64 {
	measured, errors := []float64{28, 8, -3, 7, -1, 1, 18, 12}, []float64{15, 10, 16, 11, 9, 11, 10, 18}
	var sum, total float64
	for tau := 0.005; tau < 200; tau += 0.01 {
		precision, pull, logWeight := 1.0/25, 0.0, -math.Log1p(tau*tau/25)
		for i, y := range measured {
			variance := errors[i]*errors[i] + tau*tau
			precision, pull, logWeight = precision+1/variance, pull+y/variance, logWeight-(math.Log(variance)+y*y/variance)/2
		}
		weight := math.Exp(logWeight+pull*pull/precision/2) / math.Sqrt(precision)
		sum, total = sum+weight*pull/precision, total+weight
	}
	return sum / total
}

func TestPrintsThePosteriorAndSavesFiles(t *testing.T) {
	var stdout strings.Builder
	dir := t.TempDir()
	if err := run(t.Context(), options{device: "cpu", plot: filepath.Join(dir, "fit.svg"), csv: filepath.Join(dir, "fit")}, &stdout); err != nil {
		t.Fatal(err)
	}
	_, row, _ := strings.Cut(stdout.String(), "\nmu ")
	var mean float64
	if _, err := fmt.Sscan(row, &mean); err != nil || !(math.Abs(mean-exactMu()) <= 0.25) || !strings.Contains(row, "theta[8]") {
		t.Errorf("the mean of mu should be %.2f:\n%s", exactMu(), &stdout)
	}
	if files, _ := os.ReadDir(dir); len(files) != 5 {
		t.Errorf("saved %v, want a plot and four chains", files)
	}
}

func TestCentredFormWarns(t *testing.T) {
	var stdout strings.Builder
	if err := run(t.Context(), options{device: "cpu", centred: true}, &stdout); err != nil || !strings.Contains(stdout.String(), "divergent") {
		t.Errorf("got %v and\n%s", err, &stdout)
	}
}
