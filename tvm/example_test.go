package tvm_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/tvm"
)

// It needs a library that TVM compiled, so it is not run.
func Example() {
	m, err := tvm.Load("kernels.so")
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	add, err := m.Function("add")
	if err != nil {
		log.Fatal(err)
	}
	defer add.Close()

	x, _ := dlpack.Wrap([]float32{1, 2, 3}, dlpack.Layout{Shape: []int{3}})
	sum, _ := dlpack.New(dlpack.TypeOf(axle.Float32), 3)
	if _, err := add.Call(x, x, sum); err != nil {
		log.Fatal(err)
	}
	fmt.Println(dlpack.Values[float32](sum))
}

// Load looks at the file before it needs the runtime, so the two faults can be told apart.
func ExampleLoad() {
	switch m, err := tvm.Load("absent.so"); {
	case errors.Is(err, fs.ErrNotExist):
		fmt.Println("compile the kernels first")
	case errors.Is(err, axle.ErrUnavailable):
		fmt.Println("install TVM first")
	case err != nil:
		log.Fatal(err)
	default:
		defer m.Close()
	}
	// Output: compile the kernels first
}
