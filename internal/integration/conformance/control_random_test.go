package conformance

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/nested"
)

var programTime = flag.Duration("deadline", patience, "how long one random program may take")

// nestedSizes take each way of running a loop. The larger ones are nested less deeply, which bounds the reference's time.
var nestedSizes = []struct {
	nested.Sizes
	depth int
}{
	{nested.Sizes{M: 2, N: 3}, 3}, {nested.Sizes{M: 3, N: 10}, 3}, {nested.Sizes{M: 1, N: 1}, 3}, {nested.Sizes{M: 70, N: 1}, 2},
	{nested.Sizes{M: 40, N: 5}, 2}, {nested.Sizes{M: 4, N: 67}, 3}, {nested.Sizes{M: 2, N: 2}, 4}, {nested.Sizes{M: 33, N: 2}, 2},
	{nested.Sizes{M: 2, N: 9000}, 2}, {nested.Sizes{M: 5, N: 4}, 3}, {nested.Sizes{M: 3, N: 300}, 2},
}

// hugeSizes are past what one kernel takes, so that the host drives every loop.
var hugeSizes = nested.Sizes{M: 1, N: 300_000}

// checkNested runs the program for a seed: as plain ops, or under Jit at two sizes, or under Jit with all but one input captured.
func checkNested(ctx context.Context, d *axle.Device, seed uint64, shallower int) error {
	size := nestedSizes[seed%uint64(len(nestedSizes))]
	if seed%47 == 7 {
		size.Sizes, size.depth = hugeSizes, 2
	}
	p := nested.New(seed, size.depth-shallower, size.N <= 10 && size.M <= 10)
	f, sizes := p.Func(), []nested.Sizes{size.Sizes}
	way := seed / uint64(len(nestedSizes)) % 4
	if way == 2 {
		f, sizes = axle.Jit(f), append(sizes, nested.Sizes{M: size.M + 1, N: size.N + 2})
	}
	for _, s := range sizes {
		in := nested.NewInputs(seed, s)
		scope, args := axle.NewScope(), in.On(d)
		for _, x := range args {
			scope.Track(x)
		}
		var results tensors
		if way == 3 {
			results = axle.Jit(func(first ...*axle.Tensor) tensors { return f(append(list(first[0]), args[1:]...)...) })(args[0])
		} else {
			results = f(args...)
		}
		for _, y := range results {
			scope.Keep(y)
		}
		_ = scope.Close() // so results may overwrite the inputs
		ctx, cancel := context.WithTimeout(ctx, *programTime)
		err := p.Check(ctx, in, results)
		cancel()
		axle.Close(results...)
		if err != nil {
			return fmt.Errorf("seed %d at %v: %w\n%v", seed, s, err, p)
		}
	}
	return nil
}

func checkNestedPrograms(t *testing.T, d *axle.Device, first, count, shallower int) {
	start := time.Now()
	for seed := first; seed < first+count; seed++ {
		if err := checkNested(t.Context(), d, uint64(seed), shallower); err != nil {
			t.Error(err)
		}
	}
	t.Logf("%d programs in %v", count, time.Since(start))
}

// TestRandomControlFlow nests the transforms, with updates, captures, unused results and gradients.
func TestRandomControlFlow(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		needDTypes(t, d, axle.Float64)
		info, count, shallower := d.Info(), *programCount, 0
		if !testing.Short() && strings.HasPrefix(info.Spec, "cpu") {
			count *= 4
		}
		if strings.HasPrefix(info.Spec, "vulkan") && !info.GPU {
			shallower = 1 // lavapipe's compile time grows with the square of a kernel's length
		}
		checkNestedPrograms(t, d, *firstSeed, count, shallower)
	})
}

// The interpreter runs the schedules of other hardware, and reports the races that a GPU might only sometimes show.
func TestRandomControlFlowOnOtherTargets(t *testing.T) {
	t.Parallel()
	for i, target := range kerneltest.Targets {
		sampled(t, target.Name, func(t *testing.T) {
			count := *programCount / 2
			checkNestedPrograms(t, devicetest.Simulate(t, &target.Target), *firstSeed+(4+i)**programCount, count, 0)
		})
	}
}
