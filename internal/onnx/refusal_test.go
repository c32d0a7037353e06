package onnx_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/model"
)

func loadError(t *testing.T, d *axle.Device, data proto) error {
	t.Helper()
	m, err := model.Load(d, write(t, data, t.TempDir(), "m.onnx"))
	if err == nil {
		m.Close()
	}
	return err
}

// Each node reads a and makes b.
func TestWhatANodeMayNotHaveIsRefusedAtLoadWhereverItIs(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for want, node := range map[string]proto{
		`Relu (ai.onnx, opset 18) with attribute "slope"`:        nodeFields("Relu", "a", "b", number("slope", 1)),
		`ReduceSum (ai.onnx, opset 18) with attribute "axes"`:    nodeFields("ReduceSum", "a", "b", whole("axes", 0)),
		`AveragePool (ai.onnx, opset 18) with attribute "dilati`: nodeFields("AveragePool", "a", "b", whole("kernel_shape", 1), whole("dilations", 1)),
		`(com.microsoft, opset 1) with attribute "beta"`:         nodeFields("com.microsoft.QuickGelu", "a", "b", number("beta", 1)),
		`attribute "mode" as "mirror"`:                           nodeFields("Pad", "a a", "b", word("mode", "mirror")),
		`attribute "reduction" as "median"`:                      nodeFields("ScatterND", "a a a", "b", word("reduction", "median")),
		`attribute "keepdims" as 2`:                              nodeFields("ArgMax", "a", "b", whole("keepdims", 2)),
		`attribute "strides" as 0`:                               nodeFields("Conv", "a a", "b", whole("strides", 1, 0)),
		`attribute "to" as float8e5m2`:                           nodeFields("Cast", "a", "b", whole("to", 19)),
		`attribute "dtype" as string`:                            nodeFields("EyeLike", "a", "b", whole("dtype", 8)),
		`attribute "alpha" not of type float`:                    nodeFields("Elu", "a", "b", whole("alpha", 1)),
		`attribute "axis" not of type int`:                       nodeFields("Softmax", "a", "b", whole("axis", 0, 1)),
		`attribute "axis" twice`:                                 nodeFields("Softmax", "a", "b", whole("axis", 0), whole("axis", 1)),
		`attribute "value_string"`:                               nodeFields("Constant", "", "b", word("value_string", "")),
		`no attribute "axis"`:                                    nodeFields("Concat", "a a", "b"),
		`input 2 ("a"), of at most 2`:                            nodeFields("Add", "a a a", "b"),
		`no input 1 (B)`:                                         nodeFields("Add", "a _", "b"),
		`no input 1 (data_0)`:                                    nodeFields("Sum", "a _ a", "b"),
		`output 1 ("more"), of at most 1`:                        nodeFields("Neg", "a", "b more"),
		`input 9 (cache_indirection)`:                            nodeFields("com.microsoft.MultiHeadAttention", "a a a _ _ _ _ _ _ a", "b", whole("num_heads", 1)),
		`attribute "do_rotary" as 1`:                             nodeFields("com.microsoft.Attention", "a a", "b", whole("num_heads", 1), whole("do_rotary", 1)),
		`Gelu (ai.onnx, opset 18)`:                               nodeFields("Gelu", "a", "b"),
		`Binarizer (ai.onnx.ml, opset 0)`:                        nodeFields("ai.onnx.ml.Binarizer", "a", "b"),
		`the overload "fast"`:                                    nodeFields("Neg", "a", "b", text(8, "fast")),
		`attribute pads has 2 values, not 4`:                     nodeFields("Conv", "a a", "b", whole("strides", 1, 1), whole("pads", 1, 1)),
		`the activation "Wobble"`:                                nodeFields("RNN", "a a a", "b", word("activations", "Wobble")),
		`the equation "i->j->k"`:                                 nodeFields("Einsum", "a", "b", word("equation", "i->j->k")),
		`num_outputs is 2, for 1`:                                nodeFields("Split", "a", "b", whole("num_outputs", 2)),
		`axis 0 is given twice`:                                  nodeFields("Transpose", "a", "b", whole("perm", 0, 0)),
		`without training_mode`:                                  nodeFields("BatchNormalization", "a a a a a", "b mean"),
		`body has 3 inputs and 2 outputs, not 4 and 3`:           nodeFields("Loop", "_ _ a a", "b", loopBody(step("Neg", "s", "t"))),
	} {
		inBranch := step("If", "a", "y", branches(sub(1, node), "b", step("Neg", "a", "e"), "e"))
		for place, data := range map[string]proto{
			"the graph":  modelOf(input("a"), sub(1, node), output("b")),
			"a branch":   modelOf(input("a"), inBranch, output("y")),
			"a function": append(modelOf(input("x"), step("local.F", "x", "y"), output("y")), unary("F", nil, node)...),
		} {
			t.Run(want+" in "+place, func(t *testing.T) {
				expect.Error(t, loadError(t, d, data), axle.ErrUnsupported, want)
				if info := expect.Must(model.Inspect(write(t, data, t.TempDir(), "m.onnx"))); !strings.Contains(fmt.Sprint(info), want) {
					t.Errorf("Inspect gives %v", info)
				}
			})
		}
	}
}

func TestUnknownVersionsAndCallsAreRefusedAtLoad(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	of := func(nodes ...proto) proto { return modelOf(input("x"), slices.Concat(nodes...), output("y")) }
	neg, pad := nodeFields("Neg", "a", "b"), nodeFields("Pad", "a a", "b", sub(5, text(1, "mode"), text(21, "how")))
	for want, data := range map[string]proto{
		"Dropout (ai.onnx, opset 6)":     at("", 6, of(step("Dropout", "x", "y"))),
		`opset 6) with attribute "axis"`: at("", 6, of(step("Add", "x x", "y", whole("axis", 0)))),
		"Neg (ai.onnx, opset 0)":         at("", 0, of(step("Neg", "x", "y"))),
		"opset 30 of ai.onnx":            at("ai.onnx", 30, of(step("Neg", "x", "y"))),
		"opset 2 of com.microsoft":       at("com.microsoft", 2, of(step("com.microsoft.Gelu", "x", "y"))),
		"opset 6 of ai.onnx.ml":          at("ai.onnx.ml", 6, of(step("Neg", "x", "y"))),
		"IR version 15":                  append(of(step("Neg", "x", "y")), integer(1, 15)...),
		"opset 31 of ai.onnx":            append(of(step("local.F", "x", "y")), unary("F", opset(9, "", 31), neg)...),
		"Selu (ai.onnx, opset 5)":        append(of(step("local.F", "x", "y")), unary("F", opset(9, "", 5), nodeFields("Selu", "a", "b"))...),
		`with attribute "extra"`:         append(of(step("local.F", "x", "y", whole("extra", 1))), unary("F", nil, neg)...),
		`input 1 ("x"), of at most 1`:    append(of(step("local.F", "x x", "y")), unary("F", nil, neg)...),
		`no input 0 (X)`:                 append(of(step("local.F", "", "y")), unary("F", nil, neg)...),
		`"mode" as "askew"`:              append(of(step("local.F", "x", "y", word("how", "askew"))), unary("F", text(6, "how"), pad)...),
		`"how" outside a function`:       modelOf(input("a"), sub(1, pad), output("b")),
		"training_mode":                  of(scalar("on", 9, 1), step("Dropout", "x _ on", "y")),
		"tensors of float8e4m3fn":        of(sub(5, integer(2, 17), text(8, "zero"), sub(9, []byte{0})), step("QuantizeLinear", "x x zero", "q"), step("Neg", "q", "y")),
	} {
		t.Run(want, func(t *testing.T) { expect.Error(t, loadError(t, d, data), axle.ErrUnsupported, want) })
	}
	// Optimisers import every domain that they know, used or not.
	expect.OK(t, loadError(t, d, at("org.pytorch.aten", 1, of(step("Neg", "x", "y")))))
}

func TestWhatEveryRunWouldFailOnIsRefusedAtLoad(t *testing.T) {
	d, w := devicetest.Open(t, "cpu"), weight("w", 2, raw(2, 3))
	for want, data := range map[string]proto{
		`nothing computes "z"`:         modelOf(input("x"), step("Add", "x z", "y"), output("y")),
		`nothing computes "y"`:         modelOf(input("x"), output("y")),
		`nothing computes "inner"`:     modelOf(input("x"), step("If", "x", "y", branches(step("Neg", "inner", "a"), "a", step("Neg", "x", "inner"), "inner")), output("y")),
		`is computed from itself`:      modelOf(input("x"), step("Add", "x b", "y"), step("Neg", "y", "b"), output("y")),
		`two values are named "y"`:     modelOf(input("x"), step("Neg", "x", "y"), step("Abs", "x", "y"), output("y")),
		`float32[3], float32[2]`:       modelOf(typed("x", 1, 3), w, step("Mul", "x w", "y"), output("y")),
		`int64[1], float32[2]`:         modelOf(typed("x", 7, -1), w, step("Mul", "x w", "y"), output("y")),
		`axis 4 is out of range`:       modelOf(input("x"), w, step("NonZero", "x", "y"), step("Softmax", "w", "z", whole("axis", 4)), output("y")),
		`inputs are float16 and float`: modelOf(typed("x", 10, 2), w, step("Add", "x w", "y"), output("y")),
	} {
		t.Run(want, func(t *testing.T) { wantError(t, loadError(t, d, data), want) })
	}
	// This fails for a size of 1, and for no other reason.
	m := load(t, d, modelOf(typed("x", 1, -1), w, step("MatMul", "x w", "y"), output("y")))
	expect.Same(t, expect.Must(apply(t.Context(), d, m, 10, 100)), []float32{320})
	m.Close()
	expect.Same(t, d.Stats().BuffersLive, 0)
}

// With a size of 1 the loop has no steps, and so nothing to give its stacked output a type, and the branch adds unlike dtypes.
func TestAGuessedSizeChoosesNoBranchAndNoNumberOfSteps(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	body := graphAttribute("body", sub(11, text(1, "i")), sub(11, text(1, "c")), input("s"),
		step("Concat", "s a", "t", whole("axis", 0)), step("ReduceSum", "t", "sum", whole("keepdims", 0)), output("c"), output("t"), output("sum"))
	sizes := []proto{nodeFields("Size", "a", "size"), nodeFields("Div", "size size", "one"), nodeFields("Sub", "size one", "n")}
	for name, c := range map[string]struct {
		nodes []proto
		want  []float32
	}{
		"Loop": {[]proto{nodeFields("Loop", "n _ a", "last b", body)}, []float32{12, 18}},
		"If": {[]proto{
			nodeFields("Cast", "n", "several", whole("to", 9)),
			nodeFields("If", "several", "b", branches(step("Neg", "a", "p"), "p", step("Add", "a n", "q"), "q")),
		}, []float32{-1, -2, -3}},
	} {
		nodes, inGraph := slices.Concat(sizes, c.nodes), step("Identity", "x", "a")
		for _, n := range nodes {
			inGraph = append(inGraph, sub(1, n)...)
		}
		for place, data := range map[string]proto{
			"the graph":  modelOf(typed("x", 1, -1), inGraph, step("Identity", "b", "y"), output("y")),
			"a function": append(modelOf(typed("x", 1, -1), step("local.F", "x", "y"), output("y")), unary("F", nil, nodes...)...),
		} {
			t.Run(name+" in "+place, func(t *testing.T) {
				expect.Same(t, expect.Must(apply(t.Context(), d, load(t, d, data), 1, 2, 3)), c.want)
			})
		}
	}
}

func TestARefusedAttributeNamesItsNode(t *testing.T) {
	data := modelOf(input("x"), step("Relu", "x", "y", number("slope", 1), text(3, "the culprit")), output("y"))
	expect.Error(t, loadError(t, devicetest.Open(t, "cpu"), data), axle.ErrUnsupported, `attribute "slope" (node "the culprit")`)
}

func TestAFileThatEndsBeforeItsOpsetsIsCutShort(t *testing.T) {
	data := append(integer(1, 9), sub(7, input("x"), step("Relu", "x", "y"), output("y"))...)
	expect.Error(t, loadError(t, devicetest.Open(t, "cpu"), data), nil, "damaged or cut short")
}
