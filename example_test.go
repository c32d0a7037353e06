package axle_test

import (
	"context"
	"encoding/json"
	"errors"
	"expvar"
	"fmt"
	"log"

	"github.com/axle/axle"
)

func open() *axle.Device {
	dev, err := axle.Open("auto")
	if err != nil {
		log.Fatal(err)
	}
	return dev
}

func Example() {
	dev := open()
	defer dev.Close()

	x := axle.FromSlice(dev, []float32{1, 2, 3, 4, 5, 6}, 2, 3)
	y, err := axle.Read[float32](x.MatMul(x.Transpose()).Mul(0.5).Sum(-1))
	fmt.Println(y, err)
	// Output: [23 54.5] <nil>
}

func ExampleGrad() {
	dev := open()
	defer dev.Close()

	cubes := func(in ...*axle.Tensor) *axle.Tensor { return in[0].Square().Mul(in[0]).Sum() }
	value, grads := axle.Grad(cubes, axle.FromSlice(dev, []float32{1, 2, 3}))
	fmt.Println(value, grads[0])
	// Output: float32[] 36 float32[3] [3 12 27]
}

func ExampleGradAux() {
	dev := open()
	defer dev.Close()

	target := axle.FromSlice(dev, []float32{1, 1})
	results, grads := axle.GradAux(func(in ...*axle.Tensor) []*axle.Tensor {
		residuals := in[0].Sub(target)
		return []*axle.Tensor{residuals.Square().Sum(), residuals}
	}, axle.FromSlice(dev, []float32{2, 4}))
	fmt.Println(results, grads)
	// Output: [float32[] 10 float32[2] [1 3]] [float32[2] [2 6]]
}

// The Fibonacci numbers.
func ExampleScan() {
	dev := open()
	defer dev.Close()

	one := axle.Full(dev, axle.Int32, 1)
	_, stacked := axle.Scan(7, func(carry []*axle.Tensor) (next, out []*axle.Tensor) {
		a, b := carry[0], carry[1]
		return []*axle.Tensor{b, a.Add(b)}, []*axle.Tensor{a}
	}, one, one)
	fmt.Println(stacked[0])
	// Output: int32[7] [1 1 2 3 5 8 13]
}

// Each row halves its number until it is odd, in a loop of its own length.
func ExampleMap() {
	dev := open()
	defer dev.Close()

	even := func(carry []*axle.Tensor) *axle.Tensor { return carry[0].Mod(2).Equal(0) }
	halve := func(carry []*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{carry[0].Div(2)} }
	oddPart := axle.Map(func(row ...*axle.Tensor) []*axle.Tensor { return axle.While(even, halve, row...) })
	fmt.Println(oddPart(axle.FromSlice(dev, []int32{7, 40, 1024}))[0])
	// Output: int32[3] [7 5 1]
}

func ExampleCond() {
	dev := open()
	defer dev.Close()

	keep := func(in ...*axle.Tensor) []*axle.Tensor { return in }
	negate := func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{in[0].Neg()} }
	x := axle.FromSlice(dev, []float32{1, -3})
	fmt.Println(axle.Cond(x.Sum().Less(0), negate, keep, x)[0])
	// Output: float32[2] [-1 3]
}

func ExampleJit() {
	dev := open()
	defer dev.Close()

	step := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
		fmt.Println("tracing")
		return []*axle.Tensor{in[0].Mul(2).Add(1)}
	})
	x := axle.Arange(dev, axle.Int32, 4).Reshape(2, 2)
	for range 3 {
		next := step(x)[0]
		x.Close() // its memory becomes that of next
		x = next
	}
	fmt.Println(x)
	// Output:
	// tracing
	// int32[2 2] [[7 15] [23 31]]
}

func ExampleScope() {
	dev := open()
	defer dev.Close()

	scope := axle.NewScope()
	x := scope.Track(axle.FromSlice(dev, []float32{3, 4}))
	norm := scope.Keep(x.Square().Sum().Sqrt())
	scope.Close()
	fmt.Println(axle.Item[float32](norm))
	norm.Close()
	fmt.Println(dev.Stats().BuffersLive)
	// Output:
	// 5 <nil>
	// 0
}

func ExampleTensor_Take() {
	dev := open()
	defer dev.Close()

	table := axle.Arange(dev, axle.Float32, 6).Reshape(3, 2)
	fmt.Println(table.Take(axle.FromSlice(dev, []int32{-1, 0}), 0))
	// Output: float32[2 2] [[4 5] [0 1]]
}

func ExampleTensor_Err() {
	dev := open()
	defer dev.Close()

	x := axle.Full(dev, axle.Float32, 1, 2, 3)
	y := x.MatMul(x).Exp().Sum() // the first op fails, and the others pass its error on
	fmt.Println(errors.Is(y.Err(), axle.ErrShape))
	// Output: true
}

func ExampleDevice_Profile() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	ctx, x := context.Background(), axle.FromSlice(dev, make([]float32, 1000))
	profile, err := dev.Profile(ctx, func() error { return axle.Eval(ctx, x.Mul(2).Tanh()) })
	if err != nil {
		log.Fatal(err)
	}
	for _, k := range profile.Kernels { // k.Name and k.Time say what it was and how long it took
		fmt.Println(k.Launches, "launch on", k.Bytes, "bytes")
	}
	// Output: 1 launch on 8000 bytes
}

// With expvar.Publish("axle", stats), a server shows the counters at /debug/vars.
func ExampleDevice_Stats() {
	dev := open()
	defer dev.Close()
	stats := expvar.Func(func() any { return dev.Stats() })

	x := axle.FromSlice(dev, []float32{1, 2, 3})
	defer x.Close()
	var shown struct{ Uploads, BuffersLive int }
	err := json.Unmarshal([]byte(stats.String()), &shown)
	fmt.Printf("%+v %v\n", shown, err)
	// Output: {Uploads:1 BuffersLive:1} <nil>
}
