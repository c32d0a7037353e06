package compile_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/dtype"
)

// A large GPU cuts rows into far more pieces than a software driver does, and the last of them may be empty.
func TestSumsOnALargeGPUInterpreted(t *testing.T) {
	target := *hardware.New(hardware.Target{GPU: true, MaxLanes: 64, Subgroup: 32, SharedBytes: 48 << 10, Units: 132})
	encode := gpuCase{dtype: dtype.Int32}.encode
	for _, shape := range [][3]int{{1, 150_001, 1}, {1, 300_004, 1}, {3, 9_001, 1}, {1, 40_003, 7}, {2, 2_501, 101}, {1, 4_099, 132}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			length, inner := shape[1], shape[2]
			in, want := make([]float64, shape[0]*length*inner), make([]float64, shape[0]*inner)
			for i := range in {
				in[i] = float64(1 + i%13)
				want[i/(length*inner)*inner+i%inner] += in[i]
			}
			x := graph.NewParam(0, dtype.Int32, shape[:])
			p, err := compile.Build(t.Context(), graph.New([]*graph.Node{x}, []*graph.Node{x.Reduce(graph.Sum, 1)}), &target, compile.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(interpret(t, p, &target, [][]byte{encode(in)}), encode(want)) {
				t.Errorf("the sums are wrong:\n%v", p)
			}
		})
	}
}

var rowSeeds = flag.Int("rowseeds", 60, "random shapes for TestRowsOnOtherDevicesInterpreted")

// rowFunctions pairs functions along the middle axis with plain loops over one row.
var rowFunctions = []struct {
	graph func(x *graph.Node) *graph.Node
	plain func(row []float64)
}{
	{
		func(x *graph.Node) *graph.Node {
			e := x.Sub(x.Reduce(graph.Max, 1).BroadcastTo(x.Shape...)).Apply(graph.Exp)
			return e.Div(e.Reduce(graph.Sum, 1).BroadcastTo(x.Shape...))
		},
		func(row []float64) {
			sum := 0.0
			for _, x := range row {
				sum += math.Exp(x)
			}
			for i, x := range row {
				row[i] = math.Exp(x) / sum
			}
		},
	},
	{
		func(x *graph.Node) *graph.Node {
			return x.Apply(graph.Tanh).Add(x.Reduce(graph.Sum, 1).BroadcastTo(x.Shape...))
		},
		func(row []float64) {
			sum := 0.0
			for _, x := range row {
				sum += x
			}
			for i, x := range row {
				row[i] = math.Tanh(x) + sum
			}
		},
	},
	{
		func(x *graph.Node) *graph.Node { return x.CumSum(1, true) },
		func(row []float64) {
			for i := len(row) - 2; i >= 0; i-- {
				row[i] += row[i+1]
			}
		},
	},
}

// The schedules depend on the target, and the machine that runs the tests has few.
func TestRowsOnOtherDevicesInterpreted(t *testing.T) {
	targets := []hardware.Target{
		{GPU: true, MaxLanes: 1024, Subgroup: 32, Units: 132},
		{GPU: true, MaxLanes: 256, Subgroup: 64, Units: 40},
		{GPU: true, MaxLanes: 128, Subgroup: 16, Units: 1},
		{MaxLanes: 16, Subgroup: 16, VectorBytes: 64, Registers: 32},
		{MaxLanes: 4, Subgroup: 4, VectorBytes: 16, Registers: 32},
	}
	for seed := range *rowSeeds {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		upTo := func(n int) int { return int(math.Pow(float64(n), r.Float64())) }
		target, f := targets[seed%len(targets)], rowFunctions[seed/len(targets)%len(rowFunctions)]
		target.SharedBytes, target.FusedFMA = map[bool]int{true: 32 << 10, false: 8 << 20}[target.GPU], true
		target = *hardware.New(target)
		length, inner := 1+upTo(100_000), 1
		if r.IntN(3) == 0 {
			length += -length & 3
		}
		if r.IntN(3) == 0 {
			inner = upTo(300_000 / length)
		}
		shape := []int{upTo(300_000 / (length * inner)), length, inner}

		want := make([]float64, graph.Size(shape))
		for i := range want {
			want[i] = float64(1 + r.IntN(7))
		}
		x := graph.NewParam(0, dtype.Float32, shape)
		p, err := compile.Build(t.Context(), graph.New([]*graph.Node{x}, []*graph.Node{f.graph(x)}), &target, compile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		got := interpret(t, p, &target, [][]byte{gpuCase{dtype: dtype.Float32}.encode(want)})
		row := make([]float64, length)
		for n := range len(want) / length {
			first := n/inner*length*inner + n%inner
			for i := range row {
				row[i] = want[first+i*inner]
			}
			f.plain(row)
			for i, w := range row {
				if g := math.Float32frombits(binary.LittleEndian.Uint32(got[4*(first+i*inner):])); !(math.Abs(float64(g)/w-1) < 1e-6) {
					t.Fatalf("seed %d: element %d of row %d of %v is %v, want %v\n%v", seed, i, n, shape, g, w, p)
				}
			}
		}
	}
}
