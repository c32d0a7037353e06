package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/cmd/axle/internal/speed"
)

// mostProfiled is the number of runs that a profile covers, unless they take too long.
const mostProfiled = 20

// profileRuns returns a nil profile if the device cannot take one.
func profileRuns(ctx context.Context, d *axle.Device, budget time.Duration, run func() error) (p *axle.Profile, runs int, err error) {
	p, err = d.Profile(ctx, func() (err error) {
		for start := time.Now(); err == nil && (runs == 0 || runs < mostProfiled && time.Since(start) < budget); runs++ {
			err = run()
		}
		return err
	})
	if runs == 0 && errors.Is(err, axle.ErrUnsupported) {
		return nil, 0, nil
	}
	return p, runs, err
}

// kernelFigures are for one run of a model.
type kernelFigures struct {
	Name       string  `json:"name"`
	Launches   float64 `json:"launches"`
	Seconds    float64 `json:"seconds"`
	Share      float64 `json:"share"`
	GBps       float64 `json:"gb_per_second"`
	GFlops     float64 `json:"gflop_per_second"`
	Bandwidth  float64 `json:"bandwidth_share,omitempty"`
	Arithmetic float64 `json:"arithmetic_share,omitempty"`
}

// peaks are a device's measured rates.
type peaks struct {
	GBps       float64 `json:"gb_per_second"`
	GFlops     float64 `json:"gflop_per_second"`
	HalfGFlops float64 `json:"float16_gflop_per_second,omitempty"`
}

func isHalf(k axle.KernelProfile) bool { return k.DType == axle.Float16 || k.DType == axle.BFloat16 }

func measurePeaks(ctx context.Context, d *axle.Device, p *axle.Profile, budget time.Duration) (r *peaks, err error) {
	r = new(peaks)
	if r.GBps, err = speed.Bandwidth(ctx, d, budget); err == nil {
		r.GFlops, err = speed.Arithmetic(ctx, d, axle.Float32, budget)
	}
	if err == nil && slices.ContainsFunc(p.Kernels, isHalf) {
		r.HalfGFlops, err = speed.Arithmetic(ctx, d, axle.Float16, budget)
	}
	return r, err
}

// describeKernels takes nil for peaks that were not measured.
func describeKernels(p *axle.Profile, runs int, peak *peaks) (all []kernelFigures) {
	total := time.Nanosecond
	for _, k := range p.Kernels {
		total += k.Time
	}
	for _, k := range p.Kernels {
		nanos := float64(max(k.Time, 1))
		f := kernelFigures{
			Name: k.Name, Launches: float64(k.Launches) / float64(runs), Seconds: k.Time.Seconds() / float64(runs),
			Share: float64(k.Time) / float64(total), GBps: float64(k.Bytes) / nanos, GFlops: float64(k.Flops) / nanos,
		}
		if peak != nil {
			f.Bandwidth, f.Arithmetic = f.GBps/peak.GBps, f.GFlops/peak.GFlops
			if isHalf(k) {
				f.Arithmetic = f.GFlops / peak.HalfGFlops
			}
		}
		all = append(all, f)
	}
	return all
}

func printKernels(w io.Writer, kernels []kernelFigures, peak *peaks) {
	if peak != nil {
		fmt.Fprintf(w, "\npeaks: %.1f GB/s, %.1f GFLOP/s", peak.GBps, peak.GFlops)
		if peak.HalfGFlops > 0 {
			fmt.Fprintf(w, ", %.1f GFLOP/s in float16", peak.HalfGFlops)
		}
		fmt.Fprintln(w)
	}
	rate := func(value, share float64) string {
		if peak == nil {
			return fmt.Sprintf("%9.1f", value)
		}
		return fmt.Sprintf("%9.1f %3.0f%%", value, 100*share)
	}
	fmt.Fprint(w, "\nLAUNCHES\t       TIME\t SHARE\t     GB/s\t  GFLOP/s\tKERNEL\n")
	for _, k := range kernels {
		fmt.Fprintf(w, "%8.4g\t%8.1f µs\t%5.1f%%\t%s\t%s\t%s\n",
			k.Launches, k.Seconds*1e6, 100*k.Share, rate(k.GBps, k.Bandwidth), rate(k.GFlops, k.Arithmetic), k.Name)
	}
}
