package suites

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/results"
	"github.com/axle/axle/examples/digits/network"
	"github.com/axle/axle/nn"
)

const goroutines = 100

// concurrentCalls sets the calls per second from many goroutines against those from one. Each call takes one image from
// the host through a network the size of that in examples/digits, and its answer is read back and checked.
// With perCore, one goroutine's rate is multiplied by the number of threads.
func concurrentCalls(perCore bool) *harness.Workload {
	against, cores := "one goroutine", 1.0
	if perCore {
		against, cores = "one goroutine × cores", float64(runtime.GOMAXPROCS(0))
	}
	w := &harness.Workload{Name: fmt.Sprintf("small model from %d goroutines", goroutines)}
	for _, shape := range digitsWeights {
		w.Inputs = append(w.Inputs, harness.Input{DType: "float32", Shape: shape, Scale: 0.1})
	}
	w.Inputs = append(w.Inputs, floats(goroutines, network.Pixels))
	w.Rows = func(ctx context.Context, c *harness.Comparison) (_ []results.Row, err error) {
		tensors, err := w.Tensors(c.Device)
		defer axle.Close(tensors...)
		if err != nil {
			return nil, err
		}
		call, err := classifier(c.Device, tensors)
		if err != nil {
			return nil, err
		}
		ours, alone := results.Figure{}, results.Figure{Library: against}
		length := c.Method.Warmup
		for round := range 1 + c.Method.Rounds*max(c.Turns, 1) {
			one, err := secondsPerCall(ctx, 1, length, call)
			many, failure := secondsPerCall(ctx, goroutines, length, call)
			if err := errors.Join(err, failure); err != nil {
				return nil, err
			}
			length = c.Method.Round
			if round > 0 {
				ours.Rounds, alone.Rounds = append(ours.Rounds, many), append(alone.Rounds, one/cores)
			}
		}
		return []results.Row{{Name: w.Name, Unit: "calls/s", Axle: ours, Peers: []results.Figure{alone}}}, nil
	}
	return w
}

// classifier returns a function that classifies the ith image. The tensors are the four weights and the images.
func classifier(dev *axle.Device, tensors []*axle.Tensor) (call func(i int) error, err error) {
	host := make([][]float32, len(tensors))
	for i, t := range tensors {
		if host[i], err = axle.Read[float32](t); err != nil {
			return nil, err
		}
	}
	var images, want [goroutines][]float32
	for i := range images {
		images[i] = host[4][i*network.Pixels:][:network.Pixels]
		hidden := plainLinear(images[i], host[0], host[1])
		for j, x := range hidden {
			hidden[j] = max(x, 0)
		}
		want[i] = plainLinear(hidden, host[2], host[3])
	}
	f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
		return []*axle.Tensor{nn.Linear(nn.Linear(in[0], tensors[0], tensors[1]).Relu(), tensors[2], tensors[3])}
	})
	var got [goroutines][network.Classes]float32
	return func(i int) error {
		x := axle.FromSlice(dev, images[i], 1, network.Pixels)
		y := f(x)[0]
		if err := errors.Join(axle.ReadInto(got[i][:], y), x.Close(), y.Close()); err != nil {
			return err
		}
		for j, logit := range got[i] {
			if !(math.Abs(float64(logit-want[i][j])) < 1e-5) {
				return fmt.Errorf("image %d gives %v, not %v", i, got[i], want[i])
			}
		}
		return nil
	}, nil
}

func plainLinear(x, weights, bias []float32) []float32 {
	y := make([]float32, len(bias))
	for j := range y {
		y[j] = bias[j]
		for i := range x {
			y[j] += x[i] * weights[i*len(y)+j]
		}
	}
	return y
}

// secondsPerCall has some goroutines call for a time, each at least once, and divides that time among all their calls.
func secondsPerCall(ctx context.Context, callers int, length float64, call func(caller int) error) (float64, error) {
	var total atomic.Int64
	var all sync.WaitGroup
	errs := make([]error, callers)
	began := time.Now()
	for i := range callers {
		all.Go(func() {
			var calls int64
			var err error
			for ; err == nil && (calls == 0 || time.Since(began).Seconds() < length); calls++ {
				err = call(i)
			}
			total.Add(calls)
			errs[i] = err
		})
	}
	all.Wait()
	return time.Since(began).Seconds() / float64(total.Load()), cmp.Or(append(errs, ctx.Err())...)
}
