// Package speed measures what a device can do, for "axle bench".
package speed

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/random"
)

// Figure is one measurement.
type Figure struct {
	Name  string
	Shape []int
	Time  time.Duration // at best, from the call until the device has finished
	Rate  float64
	Unit  string
}

// The sides of the square matrices that are tried.
const (
	smallest = 128
	largest  = 16384
)

// Measure spends about budget on each figure, and calls starting with its name first.
func Measure(ctx context.Context, d *axle.Device, budget time.Duration, starting func(name string)) ([]Figure, error) {
	var figures []Figure
	for _, w := range workloads {
		if !slices.Contains(d.Info().DTypes, w.dtype) {
			continue
		}
		starting(w.name)
		f, err := w.measure(ctx, d, budget)
		if err != nil {
			return nil, fmt.Errorf("%w (while timing %s)", err, w.name)
		}
		figures = append(figures, f)
	}
	return figures, nil
}

// Bandwidth spends about budget on finding the GB/s of d's memory.
func Bandwidth(ctx context.Context, d *axle.Device, budget time.Duration) (float64, error) {
	return rateOf(ctx, d, "add", budget)
}

// Arithmetic is Bandwidth for the GFLOP/s of a large product of Float32 or Float16 matrices.
func Arithmetic(ctx context.Context, d *axle.Device, dt axle.DType, budget time.Duration) (float64, error) {
	return rateOf(ctx, d, "matmul "+dt.String(), budget)
}

func rateOf(ctx context.Context, d *axle.Device, name string, budget time.Duration) (float64, error) {
	w := workloads[slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })]
	f, err := w.measure(ctx, d, budget)
	return f.Rate, err
}

// measure doubles the size until a run is long enough to hide its overhead and to leave the caches,
// so that one table suits a laptop's core and a server's GPU.
func (w workload) measure(ctx context.Context, d *axle.Device, budget time.Duration) (Figure, error) {
	for n := cmp.Or(w.size, smallest); ; n *= 2 {
		tooQuick := budget / 20
		if w.size != 0 || !fits(d.Info(), 2*n) {
			tooQuick = 0
		}
		best, err := w.time(ctx, d, n, budget, tooQuick)
		if err != nil || best >= tooQuick {
			return Figure{w.name, []int{n, n}, best, w.work(float64(n)) / best.Seconds(), w.unit}, err
		}
	}
}

// fits leaves most of the memory to other programs.
func fits(info axle.DeviceInfo, n int) bool {
	bytes := 4 * int64(n) * int64(n)
	return n <= largest && (info.MaxAllocation == 0 || bytes <= info.MaxAllocation) && (info.Memory == 0 || 12*bytes <= info.Memory)
}

// time returns the best of the runs that fit in budget, after one that compiles, and checks their result.
// It stops at a run that is too quick.
func (w workload) time(ctx context.Context, d *axle.Device, n int, budget, tooQuick time.Duration) (time.Duration, error) {
	defer d.Trim()
	scope := axle.NewScope()
	defer scope.Close()
	// Constant inputs would flatter a GPU, which draws less power on them and so runs faster.
	keys := random.Split(scope.Track(random.Key(d, 1)), 2)
	x, y := random.Uniform(keys[0], w.dtype, n, n), random.Uniform(keys[1], w.dtype, n, n)
	if err := axle.Eval(ctx, x, y); err != nil {
		return 0, err
	}
	job, err := w.prepare(x, y)
	if err != nil {
		return 0, err
	}
	if err := job.run(ctx); err != nil {
		return 0, err
	}
	best := time.Duration(math.MaxInt64)
	for begin := time.Now(); ; {
		// Some clocks tick only once a millisecond, so quick runs are timed in series.
		start, runs := time.Now(), time.Duration(0)
		for ; runs == 0 || time.Since(start) < time.Millisecond; runs++ {
			if err := job.run(ctx); err != nil {
				return 0, err
			}
		}
		best = min(best, time.Since(start)/runs)
		if best < tooQuick || time.Since(begin) >= budget {
			return best, w.check(x, y, scope.Track(job.result()))
		}
	}
}
