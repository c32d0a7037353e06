package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
	"github.com/axle/axle/random"
)

// minRuns is the fewest runs that are timed, however slow they are.
const minRuns = 5

// benchModel times runs from inputs on d to outputs on d.
func benchModel(cmd *cobra.Command, d *axle.Device, m *model.Model, files []string, budget time.Duration) error {
	ctx := cmd.Context()
	inputs, err := loadInputs(d, m, files)
	if err != nil {
		return err
	}
	for i, s := range m.Inputs() {
		if inputs[s.Name] == nil && s.DType != 0 && s.Shape != nil {
			inputs[s.Name] = madeUp(d, s, uint64(i))
			cmd.PrintErrf("made up input %s: %v%v\n", printable(s.Name), s.DType, inputs[s.Name].Shape())
		}
	}
	if err := axle.Eval(ctx, slices.Collect(maps.Values(inputs))...); err != nil {
		return err
	}
	first, err := timeRun(ctx, m, inputs)
	if err != nil {
		return err
	}
	d.ResetStats()
	var seconds []float64
	for start := time.Now(); len(seconds) < minRuns || time.Since(start) < budget; {
		s, err := timeRun(ctx, m, inputs)
		if err != nil {
			return err
		}
		seconds = append(seconds, s)
	}
	slices.Sort(seconds)
	n, stats := len(seconds), d.Stats()
	return show(cmd, modelFigures{
		Engine: m.Info().Engine, Device: d.Info().Spec, Runs: n,
		First: first, Best: seconds[0], Median: seconds[n/2], P95: seconds[n*95/100],
		Launches: float64(stats.Launches) / float64(n), BytesPeak: stats.BytesPeak,
	})
}

// madeUp returns an input whose floats are in [0, 1), whose integers are 0, a valid index, and whose free sizes are 1.
func madeUp(d *axle.Device, s model.Spec, seed uint64) *axle.Tensor {
	for i, size := range s.Shape {
		if size < 0 {
			s.Shape[i] = 1
		}
	}
	if s.DType.IsFloat() {
		return random.Uniform(random.Key(d, seed), s.DType, s.Shape...)
	}
	return axle.Full(d, axle.Int8, 0, s.Shape...).Cast(s.DType)
}

func timeRun(ctx context.Context, m *model.Model, inputs map[string]*axle.Tensor) (seconds float64, err error) {
	start := time.Now()
	outputs, err := m.Run(ctx, inputs)
	if err != nil {
		return 0, err
	}
	err = axle.Eval(ctx, slices.Collect(maps.Values(outputs))...)
	seconds = time.Since(start).Seconds()
	for _, t := range outputs {
		t.Close()
	}
	return seconds, err
}

type modelFigures struct {
	Engine    string  `json:"engine"`
	Device    string  `json:"device"`
	Runs      int     `json:"runs"`
	First     float64 `json:"first_seconds"`
	Best      float64 `json:"best_seconds"`
	Median    float64 `json:"median_seconds"`
	P95       float64 `json:"p95_seconds"`
	Launches  float64 `json:"launches_per_run"` // on the device, which may not be the engine
	BytesPeak int64   `json:"peak_bytes"`
}

func (r modelFigures) text(w io.Writer) {
	fmt.Fprintf(w, "%d runs on %s, with tensors on %s\n\n", r.Runs, r.Engine, r.Device)
	fmt.Fprintf(w, "first run\t%9.3f ms\nbest\t%9.3f ms\nmedian\t%9.3f ms\n95th percentile\t%9.3f ms\n",
		r.First*1e3, r.Best*1e3, r.Median*1e3, r.P95*1e3)
	if r.Engine == r.Device {
		fmt.Fprintf(w, "launches per run\t%9.1f\npeak memory\t%s\n", r.Launches, formatBytes(r.BytesPeak))
	}
}
