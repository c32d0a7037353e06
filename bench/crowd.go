package bench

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
	"github.com/axle/axle/examples/digits/network"
	"github.com/axle/axle/nn"
)

const goroutines = 100

// crowd sets the calls per second from many goroutines against those from one. Each call takes one image from the host
// through a network the size of that in examples/digits, and its answer is read back and checked.
// With perCore, one goroutine's rate is multiplied by the number of threads.
func crowd(perCore bool, ratio float64) *Workload {
	goal, against, cores := fmt.Sprintf("%d goroutines against one", goroutines), "one goroutine", 1.0
	if perCore {
		goal, against, cores = goal+", per core", against+" × cores", float64(runtime.GOMAXPROCS(0))
	}
	w := &Workload{Name: fmt.Sprintf("small model from %d goroutines", goroutines), Goals: []Goal{{Name: goal, Ratio: ratio}}}
	for _, shape := range digitsWeights {
		w.Inputs = append(w.Inputs, Input{DType: "float32", Shape: shape, Scale: 0.1})
	}
	w.Inputs = append(w.Inputs, floats(goroutines, network.Pixels))
	w.rows = func(ctx context.Context, c *Comparison) (_ []Row, err error) {
		tensors, err := w.tensors(c.Device)
		defer axle.Close(tensors...)
		if err != nil {
			return nil, err
		}
		call, err := classifier(c.Device, tensors)
		if err != nil {
			return nil, err
		}
		ours, alone := Figure{Library: "axle"}, Figure{Library: against}
		length := c.Method.Warmup
		for round := range 1 + c.Method.Rounds*max(c.Turns, 1) {
			one, err := secondsPerCall(ctx, 1, length, call)
			many, failure := secondsPerCall(ctx, goroutines, length, call)
			if err := errors.Join(err, failure); err != nil {
				return nil, err
			}
			if length = c.Method.Round; round > 0 {
				ours.Costs, alone.Costs = append(ours.Costs, many), append(alone.Costs, one/cores)
			}
		}
		r := Row{Name: w.Name, Unit: "calls/s", Axle: ours, Peers: []Figure{alone}}
		r.score(w.Goals...)
		return []Row{r}, nil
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
		return one(nn.Linear(nn.Linear(in[0], tensors[0], tensors[1]).Relu(), tensors[2], tensors[3]))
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
