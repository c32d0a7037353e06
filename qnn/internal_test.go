package qnn

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/native/qnnapi"
	"github.com/axle/axle/internal/testing/devicetest"
)

func TestHandlesAreFreedLeafFirstAndOnce(t *testing.T) {
	var freed []string
	owner := new(Graph)
	defer runtime.KeepAlive(owner)
	var tally Count
	start := func(kind string, parent *life) *life {
		return begin(owner, &life{kind: kind, parent: parent, count: &tally, free: func() error {
			freed = append(freed, kind)
			return nil
		}})
	}
	root := start("runtime", nil)
	middle := start("context", root)
	leaf := start("graph", middle)
	for _, l := range []*life{root, leaf, middle, root} {
		if err := l.close(); err != nil {
			t.Fatal(err)
		}
	}
	if got := strings.Join(freed, " "); got != "graph context runtime" || tally != (Count{Created: 3}) {
		t.Errorf("freed %s; %+v", got, tally)
	}
}

// The toolchain makes only unsigned per-tensor inputs and outputs, so the other encodings are checked against plain loops.
func TestConversionsOfEveryEncoding(t *testing.T) {
	values := []float32{-1e30, -70000, -9, -1.25, -0.75, 0, 0.25, 0.75, 3, 100.5, float32(math.Inf(1)), float32(math.NaN())}
	shape, strides := []int{2, 3, 2}, []int{6, 2, 1}
	whole := func(zero int64, bits int) qnnapi.Quantization {
		return qnnapi.Quantization{Scales: []float64{0.5}, ZeroPoints: []int64{zero}, Bits: bits}
	}
	cases := []struct {
		dtype       dtype.T
		q           qnnapi.Quantization
		least, most float64
	}{
		{dtype.Uint8, whole(3, 8), 0, 255},
		{dtype.Int8, whole(-3, 8), -128, 127},
		{dtype.Int8, whole(1, 4), -8, 7},
		{dtype.Uint16, whole(500, 10), 0, 1023},
		{dtype.Int4, whole(0, 4), -8, 7},
		{dtype.Int32, whole(1<<30+1, 32), math.MinInt32, math.MaxInt32},
		{dtype.Uint32, whole(1<<31, 32), 0, math.MaxUint32},
		{dtype.Int16, qnnapi.Quantization{Scales: []float64{0.5, 0.125, 4}, ZeroPoints: []int64{0, -9, 20}, Axis: 1, Bits: 16}, -32768, 32767},
		{dtype.Uint8, qnnapi.Quantization{Scales: []float64{2, 0.25}, ZeroPoints: []int64{128, 1}, Axis: 2, Bits: 8}, 0, 255},
	}
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		scope := axle.NewScope()
		defer scope.Close()
		for _, c := range cases {
			var integers, reals []float64
			for i, x := range values {
				at := i / strides[c.q.Axis] % len(c.q.Scales)
				scale, zero := c.q.Scales[at], float64(c.q.ZeroPoints[at])
				q := min(max(math.RoundToEven(float64(x)/scale)+zero, c.least), c.most)
				if math.IsNaN(q) {
					q = zero
				}
				integers, reals = append(integers, q), append(reals, float64(float32((q-zero)*scale)))
			}
			info := &qnnapi.TensorInfo{DType: c.dtype, Shape: shape, Quantization: &c.q}
			q := quantize(scope, scope.Track(axle.FromSlice(d, values, shape...)), info)
			if got := devicetest.Floats(t, q); !slices.Equal(got, integers) || q.DType() != axle.DType(c.dtype) {
				t.Errorf("%v %+v: quantised to %v, want %v", c.dtype, c.q, got, integers)
			}
			if c.q.Bits < c.dtype.Bits() {
				q = q.Xor(1 << c.q.Bits) // the bits above do not count
			}
			if got := devicetest.Floats(t, dequantize(scope, q, info)); !slices.Equal(got, reals) {
				t.Errorf("%v %+v: dequantised to %v, want %v", c.dtype, c.q, got, reals)
			}
		}
	})
}

func TestChipNames(t *testing.T) {
	for want, b := range map[string]qnnapi.BinaryInfo{
		"unspecified": {}, "unspecified (Hexagon v68)": {Architecture: 68}, "SM8450": {SoCVersion: "SM8450"}, "SoC model 999": {SoCModel: 999},
	} {
		if got := chip(&b); got != want {
			t.Errorf("%+v is %q, want %q", b, got, want)
		}
	}
}
