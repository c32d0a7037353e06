package onnx_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// Each of these nodes takes its index from a, and makes b. A sound Gather goes before it and another after it.
func TestABadIndexNamesItsNodeAndItsValue(t *testing.T) {
	d, name := devicetest.Open(t, "cpu"), text(3, "the culprit")
	shaped := func(from, to string, shape ...int) []proto {
		return []proto{nodeFields("Constant", "", to+"s", whole("value_ints", shape...)), nodeFields("Expand", from+" "+to+"s", to)}
	}
	before := slices.Concat([]proto{nodeFields("Constant", "", "first", whole("value_ints", 0)), nodeFields("Gather", "a first", "one"), nodeFields("Cast", "one", "at", whole("to", 7))},
		shaped("one", "row", 2), shaped("one", "table", 1, 2), shaped("at", "ats", 1, 1), shaped("one", "head", 1, 1, 1, 4))
	after := []proto{nodeFields("Flatten", "r", "flat", whole("axis", 0)), nodeFields("Gather", "flat first", "top"), nodeFields("ReduceSum", "top", "sum"), nodeFields("Reshape", "sum first1", "b"),
		nodeFields("Constant", "", "first1", whole("value_ints", 1))}
	for op, inputs := range map[string]string{
		"Gather": "row at", "GatherElements": "row at", "GatherND": "row at", "ScatterElements": "row at one", "ScatterND": "row ats one",
		"NegativeLogLikelihoodLoss": "table at", "SoftmaxCrossEntropyLoss": "table at", "ai.onnx.ml.ArrayFeatureExtractor": "table at",
		"com.microsoft.RotaryEmbedding": "head ats table table", "com.microsoft.EmbedLayerNormalization": "ats _ table table _ row row",
	} {
		nodes := slices.Concat(before, []proto{nodeFields(op, inputs, "scalar", name), nodeFields("Unsqueeze", "scalar first", "r")}, after)
		var steps proto
		for _, n := range nodes {
			steps = append(steps, sub(1, n)...)
		}
		within := slices.Concat(step("Identity", "x", "a"), steps)
		always := slices.Concat(step("Equal", "x x", "always"), step("Cast", "always", "once", whole("to", 7)))
		for place, data := range map[string]proto{
			"the graph":          modelOf(input("x"), within, step("Identity", "b", "y"), output("y")),
			"a walk without Jit": modelOf(input("x"), step("NonZero", "x", "unused"), within, step("Identity", "b", "y"), output("y")),
			"a function":         append(modelOf(input("x"), step("local.F", "x", "y"), output("y")), unary("F", nil, nodes...)...),
			"a branch":           modelOf(input("x"), always, step("If", "always", "y", branches(within, "b", step("Neg", "x", "e"), "e")), output("y")),
			"a loop":             modelOf(input("x"), always, step("Loop", "once _ x", "y", loopBody(within, step("Add", "b s", "t"))), output("y")),
		} {
			t.Run(op+" in "+place, func(t *testing.T) {
				m := load(t, d, at("ai.onnx.ml", 1, data))
				for _, bad := range []float32{77, -41} {
					expect.OK(t, expect.Failure(apply(t.Context(), d, m, 0)))
					expect.Error(t, expect.Failure(apply(t.Context(), d, m, bad)), axle.ErrIndex, op[strings.LastIndex(op, ".")+1:]+` "the culprit"`, fmt.Sprint("index ", bad, " "))
				}
			})
		}
	}
}

func TestABadIndexInAWeightNamesItsNode(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, index := range []proto{scalar("i", 7, 77), integers("i", 0, 77)} {
		for _, table := range []string{"x", "w"} {
			data := modelOf(input("x"), weight("w", 2, raw(1, 2)), index, step("Gather", table+" i", "g", text(3, "the culprit")), step("Add", "g x", "y"), output("y"))
			err := loadError(t, d, data)
			if err == nil {
				_, err = apply(t.Context(), d, load(t, d, data), 1, 2)
			}
			expect.Error(t, err, axle.ErrIndex, `Gather "the culprit"`, "index 77 ")
		}
	}
}

func TestACallersBadIndexPassesThroughAModel(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, first := range []proto{nil, step("RandomUniformLike", "w", "unused")} { // with and without Jit
		m := load(t, d, modelOf(input("x"), weight("w", 2, raw(2, 3)), first, step("Mul", "x w", "y"), output("y")))
		for _, known := range []bool{false, true} {
			x := axle.FromSlice(d, []float32{5, 7}).Take(axle.FromSlice(d, []int64{1, 9}), 0)
			if known {
				expect.Error(t, expect.Failure(axle.Read[float32](x)), axle.ErrIndex)
			}
			y := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": x}))["y"]
			_, err := axle.Read[float32](y)
			expect.Error(t, err, axle.ErrIndex, "Take", "index 9 ")
			if strings.Contains(fmt.Sprint(err), "Mul") {
				t.Errorf("the model is blamed: %v", err)
			}
			expect.Same(t, devicetest.Read[float32](t, y.Salvage()), []float32{14, 0})
		}
	}
}

func TestASalvagedBadIndexHasSelectedNothing(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	reduce := func(how string) proto { return word("reduction", how) }
	type test struct {
		op, inputs string
		attributes proto
		indices    []int64
		shape      []int
		updates    []int
		problem    string
		want       []float32
	}
	// x is [[1 2 3] [4 5 6]], and every update is 10.
	tests := []test{
		{"GatherND", "x i", nil, []int64{0, 3, 1, 1}, []int{2, 2}, nil, "index 3 is out of range for axis 1 of size 3", []float32{0, 5}},
		{"GatherND", "x i", nil, []int64{-3, 1, 1, -1}, []int{2, 2}, nil, "index -3 is out of range for axis 0 of size 2", []float32{0, 6}},
		{"GatherND", "x i", whole("batch_dims", 1), []int64{3, 1}, []int{2, 1}, nil, "index 3 is out of range for axis 1 of size 3", []float32{0, 5}},
		{"GatherElements", "x i", whole("axis", 1), []int64{3, 1}, []int{2, 1}, nil, "index 3 is out of range for axis 1 of size 3", []float32{0, 5}},
		{"NegativeLogLikelihoodLoss", "x i", reduce("none"), []int64{3, 1}, []int{2}, nil, "index 3 is out of range for axis 1 of size 3", []float32{0, -5}},
		{"TensorScatter", "x u i", whole("axis", 1), []int64{2, 1}, []int{2}, []int{2, 2}, "index 3 is out of range for axis 1 of size 3", []float32{1, 2, 3, 4, 10, 10}},
		{"TensorScatter", "x u i", whole("axis", 1), []int64{-1, 1}, []int{2}, []int{2, 2}, "index -1 is out of range for axis 1 of size 3", []float32{1, 2, 3, 4, 10, 10}},
		{"ScatterND", "x i u", nil, []int64{0, 7, 1, 1, 1, 1}, []int{3, 2}, []int{3}, "index 7 is out of range for axis 1 of size 3", []float32{1, 2, 3, 4, 10, 6}},
	}
	for how, updated := range map[string]float32{"none": 10, "add": 15, "mul": 50, "max": 10, "min": 5} {
		const problem = "index 3 is out of range for axis 1 of size 3"
		want := []float32{1, 2, 3, 4, updated, 6}
		tests = append(tests, test{"ScatterND", "x i u", reduce(how), []int64{0, 3, 1, 1}, []int{2, 2}, []int{2}, problem, want},
			test{"ScatterElements", "x i u", append(reduce(how), whole("axis", 1)...), []int64{3, 1}, []int{2, 1}, []int{2, 1}, problem, want})
	}
	for _, c := range tests {
		t.Run(c.op, func(t *testing.T) {
			m := load(t, d, at("", 24, modelOf(input("x"), typed("i", 7, c.shape...), input("u"), step(c.op, c.inputs, "y", c.attributes), output("y"))))
			y := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{
				"x": axle.FromSlice(d, []float32{1, 2, 3, 4, 5, 6}, 2, 3),
				"i": axle.FromSlice(d, c.indices, c.shape...),
				"u": axle.Full(d, axle.Float32, 10, c.updates...),
			}))["y"]
			_, err := axle.Read[float32](y)
			expect.Error(t, err, axle.ErrIndex, c.op+` "y": `+c.problem)
			if strings.Contains(fmt.Sprint(err), "Take") {
				t.Errorf("the error shows an op that is not the model's: %v", err)
			}
			expect.Same(t, devicetest.Read[float32](t, y.Salvage()), c.want)
		})
	}
}

// ONNX Runtime defines this op but has no kernel for it, so the answers are worked by hand.
func TestQLinearReduceMean(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	m := load(t, d, modelOf(typed("x", 2, 2, 3), typed("z", 2), weight("s", 1, raw(0.5)), weight("r", 1, raw(0.25)),
		step("com.microsoft.QLinearReduceMean", "x s z r z", "y", whole("axes", -1), whole("keepdims", 0)), output("y")))
	y := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{
		"x": axle.FromSlice(d, []uint8{11, 12, 14, 200, 250, 255}, 2, 3), "z": axle.Full(d, axle.Uint8, 10),
	}))["y"]
	expect.Same(t, y.Shape(), []int{2})
	expect.Same(t, devicetest.Read[uint8](t, y), []uint8{15, 255})
}
