package speed

import (
	"context"

	"github.com/axle/axle"
)

// workload is a job on two n by n matrices.
type workload struct {
	name    string
	dtype   axle.DType
	size    int // n, or zero for as large as time and memory allow
	prepare preparer
	want    func(sample) float64
	work    func(n float64) float64 // in one run, in the unit's numerator
	unit    string
}

type preparer func(x, y *axle.Tensor) (job, error)

// job is the function to be timed, and one that gives its result.
type job struct {
	run    func(context.Context) error
	result func() *axle.Tensor
}

var workloads = []workload{
	{"add", axle.Float32, 0, compute(add), added, passes(3), "GB/s"},
	{"chain of 8 ops", axle.Float32, 0, compute(func(x, y *axle.Tensor) *axle.Tensor {
		return x.Mul(y).Add(x).Sub(0.5).Abs().Sqrt().Mul(3).Add(y).Tanh()
	}), chained, passes(3), "GB/s"},
	{"row sums", axle.Float32, 0, compute(func(x, _ *axle.Tensor) *axle.Tensor { return x.Sum(1) }), rowSum, passes(1), "GB/s"},
	{"softmax", axle.Float32, 0, compute(func(x, _ *axle.Tensor) *axle.Tensor { return x.Softmax(1) }), softmax, passes(2), "GB/s"},
	{"transpose", axle.Float32, 0, compute(func(x, _ *axle.Tensor) *axle.Tensor { return x.Transpose(1, 0) }), transposed, passes(2), "GB/s"},
	{"matmul float32", axle.Float32, 0, compute((*axle.Tensor).MatMul), dot, multiplyAdds, "GFLOP/s"},
	{"matmul float16", axle.Float16, 0, compute((*axle.Tensor).MatMul), dot, multiplyAdds, "GFLOP/s"},
	{"upload", axle.Float32, 0, upload, sample.x, passes(1), "GB/s"},
	{"download", axle.Float32, 0, download, sample.x, passes(1), "GB/s"},
	{"small op and wait", axle.Float32, 4, compute(add), added, func(float64) float64 { return 1 }, "calls/s"},
}

func add(x, y *axle.Tensor) *axle.Tensor { return x.Add(y) }

// passes counts each float32 matrix that must be read or written once.
func passes(matrices float64) func(n float64) float64 {
	return func(n float64) float64 { return matrices * 4 * n * n / 1e9 }
}

func multiplyAdds(n float64) float64 { return 2 * n * n * n / 1e9 }

func compute(f func(x, y *axle.Tensor) *axle.Tensor) preparer {
	return func(x, y *axle.Tensor) (job, error) {
		compiled := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{f(in[0], in[1])} })
		return evaluating(func() *axle.Tensor { return compiled(x, y)[0] }), nil
	}
}

func upload(x, _ *axle.Tensor) (job, error) {
	host, err := axle.Read[float32](x)
	return evaluating(func() *axle.Tensor { return axle.FromSlice(x.Device(), host, x.Shape()...) }), err
}

func download(x, _ *axle.Tensor) (job, error) {
	host := make([]float32, x.Size())
	return job{
		run:    func(context.Context) error { return axle.ReadInto(host, x) },
		result: func() *axle.Tensor { return axle.FromSlice(x.Device(), host, x.Shape()...) },
	}, nil
}

func evaluating(result func() *axle.Tensor) job {
	return job{result: result, run: func(ctx context.Context) error {
		t := result()
		defer t.Close()
		return axle.Eval(ctx, t)
	}}
}
