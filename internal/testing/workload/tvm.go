package workload

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tvm"
)

func prepareTVM(t testing.TB) Opener {
	t.Helper()
	folder := tvmtest.Shared(t)
	c := &compiled{path: filepath.Join(folder, "network.so"), input: "image", output: "out1", anyBatch: true, within: tolerance}
	c.readSamples(t, filepath.Join(folder, "network"))
	return func(opts ...axle.Option) (*Engine, error) {
		e, err := c.open(opts...)
		if err == nil {
			w := kernelWork{e.Device, filepath.Join(folder, "parallel_add.so")}
			e.Jobs = append(e.Jobs, Job{"kernel", w.add}, Job{"callback", w.callBack})
		}
		return e, err
	}
}

type kernelWork struct {
	device *axle.Device
	path   string
}

// add loads a library, and has its parallel kernel write to an array of TVM's.
func (w kernelWork) add(_ context.Context, random *rand.Rand) error {
	module, err := tvm.Load(w.path)
	if err != nil {
		return err
	}
	defer module.Close()
	add, err := module.Function("add")
	if err != nil {
		return err
	}
	defer add.Close()
	r, n := newRequest(w.device, random), 1+random.IntN(20_000)
	defer r.end()
	sum, err := tvm.Alloc(dlpack.Host, dlpack.TypeOf(axle.Float32), n)
	if err != nil {
		return err
	}
	defer sum.Close()
	stream, err := tvm.NewStream(dlpack.Host)
	if err != nil {
		return err
	}
	defer stream.Close()
	a, b := noise(random, n), noise(random, n)
	if _, err := stream.Call(add, r.floats(a), r.floats(b), sum); err != nil {
		return err
	}
	if err := tvm.Synchronize(dlpack.Host, stream); err != nil {
		return err
	}
	for i := range a {
		a[i] += b[i]
	}
	return verify(r.own(dlpack.ToTensor(w.device, sum)), a, 0)
}

// callBack sends a tuple to a Go function and back.
func (w kernelWork) callBack(_ context.Context, random *rand.Rand) error {
	echo, err := tvm.NewFunction(func(args ...any) (any, error) { return args[0], nil })
	if err != nil {
		return err
	}
	defer echo.Close()
	r, values := newRequest(w.device, random), noise(random, 1+random.IntN(100))
	defer r.end()
	result, err := echo.Call([]any{r.floats(values), tvm.Shape{len(values)}})
	if err != nil {
		return err
	}
	defer tvm.Close(result)
	items, _ := result.([]any)
	if len(items) != 2 {
		return ErrWrong
	}
	array, _ := items[0].(*dlpack.Array)
	if shape, _ := items[1].(tvm.Shape); array == nil || len(shape) != 1 || shape[0] != len(values) {
		return ErrWrong
	}
	return verify(r.own(dlpack.ToTensor(w.device, array)), values, 0)
}
