package conformance

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"testing"

	"github.com/axle/axle"
)

// refusal returns a check that a tensor, made on the line of the check, carries an error of one kind
// which names the op, that line and the given words.
func refusal(t *testing.T, kind error) func(op string, x *axle.Tensor, words ...string) {
	return func(op string, x *axle.Tensor, words ...string) {
		t.Helper()
		_, _, line, _ := runtime.Caller(1)
		expectError(t, x.Err(), kind, append(words, fmt.Sprintf("axle: %s at badinput_test.go:%d: ", op, line))...)
		expectError(t, readError(t, x), kind)
	}
}

func TestPromise2WrongShapes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		refused := refusal(t, axle.ErrShape)
		x, v, at := ramp(t, d, 2, 3), ramp(t, d, 4), axle.FromSlice(d, []int32{0})
		refused("Add", x.Add(v), "float32[2 3]", "float32[4]")
		refused("Where", axle.Where(v.Less(0), x, 0), "[2 3]", "[4]")
		refused("MatMul", x.MatMul(x), "float32[2 3]", "3 and 2")
		refused("MatMul", x.MatMul(x.Sum()), "float32[]")
		refused("MatMul", x.BroadcastTo(4, 2, 3).MatMul(x.Transpose().BroadcastTo(5, 3, 2)), "[4 2 3]", "[5 3 2]")
		refused("Reshape", x.Reshape(4, 2), "[2 3]", "[4 2]")
		refused("Reshape", x.Reshape(-1, -1))
		refused("Reshape", x.Reshape(4, -1))
		refused("Reshape", x.Reshape(-2, -3))
		refused("Reshape", x.Slice(0, 0, 0).Reshape(0, -1))
		refused("BroadcastTo", x.BroadcastTo(2, 6), "[2 3]", "[2 6]")
		refused("BroadcastTo", x.BroadcastTo(3))
		refused("BroadcastTo", x.BroadcastTo(-1, 2, 3))
		refused("Squeeze", x.Squeeze(0), "[2 3]")
		refused("Concat", axle.Concat(0, x, v), "[2 3]", "[4]")
		refused("Concat", axle.Concat(0, x, x.Transpose()), "[2 3]", "[3 2]")
		refused("Concat", axle.Concat(0))
		refused("Stack", axle.Stack(0, x, v))
		refused("Stack", axle.Stack(0))
		refused("Pad", x.Pad(0, -1, 0, 0))
		refused("Max", x.Slice(1, 0, 0).Max(1), "[2 0]")
		refused("ArgMin", x.Slice(1, 0, 0).ArgMin(1), "[2 0]")
		refused("TakeAlong", x.TakeAlong(at.BroadcastTo(5, 1), 1))
		refused("ScatterAdd", x.ScatterAdd(at, v, 0))
		refused("SliceAt", v.SliceAt(0, at.Reshape(), 5))
		refused("SliceAt", v.SliceAt(0, at.BroadcastTo(2), 1))
		refused("UpdateSlice", x.UpdateSlice(0, 0, v))
		refused("UpdateSlice", v.UpdateSlice(0, 0, axle.Concat(0, v, v)))
	})
}

func TestPromise2WrongAxes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		refused := refusal(t, axle.ErrShape)
		x, at := ramp(t, d, 2, 3), axle.FromSlice(d, []int32{0})
		refused("Sum", x.Sum(2), "axis 2", "[2 3]")
		refused("Mean", x.Mean(-3), "axis -3")
		refused("Sum", x.Sum(1, -1))
		refused("LogSumExp", x.LogSumExp(math.MinInt))
		refused("Softmax", x.Softmax(7), "axis 7")
		refused("ArgMax", x.Sum().ArgMax(0))
		refused("CumSum", x.CumSum(2))
		refused("Transpose", x.Transpose(0))
		refused("Transpose", x.Transpose(0, 0))
		refused("Transpose", x.Transpose(0, 2))
		refused("Unsqueeze", x.Unsqueeze(3))
		refused("Slice", x.Slice(2, 0, 1))
		refused("Take", x.Take(at, 2))
		refused("Concat", axle.Concat(2, x, x))
		refused("Stack", axle.Stack(-4, x, x))
	})
}

func TestPromise2WrongDTypes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		refused := refusal(t, axle.ErrDType)
		x, n := ramp(t, d, 2), axle.FromSlice(d, []int8{0, 1})
		flags, packed := x.Less(1), n.Cast(axle.Int4)
		refused("Add", x.Add(n), "float32", "int8")
		refused("MatMul", x.MatMul(n), "float32", "int8")
		refused("Concat", axle.Concat(0, x, n), "float32", "int8")
		refused("Where", axle.Where(x, x, x), "float32")
		refused("Where", axle.Where(flags, x, n), "float32", "int8")
		refused("Mul", n.Mul(0.5), "int8", "0.5")
		refused("Add", n.Add(300), "int8", "300")
		refused("Add", n.Add(math.NaN()))
		refused("Add", n.Cast(axle.Uint8).Add(-1), "uint8", "-1")
		refused("Add", x.Add("one"), "string")
		refused("Exp", n.Exp(), "int8")
		refused("Softmax", n.Softmax(0), "int8")
		refused("Add", flags.Add(flags), "bool")
		refused("Sum", flags.Sum(), "bool")
		refused("And", x.And(x), "float32")
		refused("ShiftLeft", x.ShiftLeft(1), "float32")
		refused("Add", packed.Add(packed), "int4")
		refused("Max", packed.Max(), "int4")
		refused("Take", x.Take(x, 0), "float32")
		refused("ScatterAdd", x.ScatterAdd(n, n, 0), "int8")
		refused("Bitcast", x.Bitcast(axle.Int64), "float32", "int64")
		refused("Bitcast", n.Bitcast(axle.Bool), "bool")
		refused("Cast", x.Cast(0))
		refused("Full", axle.Full(d, 99, 1))
		refused("Full", axle.Full(d, axle.Int32, 1.5), "1.5")
		refused("FromBytes", axle.FromBytes(d, 0, nil))
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return in[0].Sum() }, n)
		expectError(t, grads[0].Err(), axle.ErrDType, "Grad", "int8")
		_, err := axle.Read[float64](x)
		expectError(t, err, axle.ErrDType, "float32", "float64")
		expectError(t, axle.ReadInto(make([]int32, 2), x), axle.ErrDType, "float32", "int32")
	})
}

func TestPromise2WrongLengthsAndSizes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		refused := refusal(t, axle.ErrShape)
		x := ramp(t, d, 2)
		wide := axle.Full(d, axle.Int8, 1, 1<<40)
		refused("FromSlice", axle.FromSlice(d, []float32{1, 2, 3}, 2, 2), "3", "[2 2]")
		refused("FromSlice", axle.FromSlice(d, []float32{1}, -1, -1))
		refused("FromSlice", axle.FromSlice(d, []float32{}, 1<<32, 1<<32))
		refused("FromBytes", axle.FromBytes(d, axle.Float32, make([]byte, 7), 2), "7")
		refused("FromBytes", axle.FromBytes(d, axle.Int4, make([]byte, 3), 3))
		refused("Full", axle.Full(d, axle.Float32, 0, -1))
		refused("Full", axle.Full(d, axle.Float32, 0, 1<<32, 1<<32))
		refused("Full", axle.Full(d, axle.Int64, 0, 1<<61))
		refused("Arange", axle.Arange(d, axle.Int32, -1))
		refused("Reshape", x.Reshape(1<<62+1, 2, 1<<62+1, 1<<62+1, 1<<62+1))
		refused("BroadcastTo", x.BroadcastTo(1<<62, 2))
		refused("Add", wide.Add(wide.Unsqueeze(1)))
		refused("MatMul", wide.Unsqueeze(1).MatMul(wide.Unsqueeze(0)))
		refused("Take", wide.Unsqueeze(0).Take(wide, 0))
		refused("Pad", x.Pad(0, math.MaxInt, math.MaxInt, 0))
		expectError(t, axle.ReadInto(make([]float32, 3), x), axle.ErrShape, "3", "[2]")
		_, err := axle.Item[float32](x)
		expectError(t, err, axle.ErrShape, "[2]")
	})
}

func TestPromise2WrongSpecs(t *testing.T) {
	t.Parallel()
	for _, spec := range []string{"gpu", "cpu:fast", "vulkan:-1", "vulkan:x", "vulkan:999", "xla", "xla:cpu:x"} {
		_, err := axle.Open(spec)
		expectError(t, err, axle.ErrUnavailable, spec)
	}
}

// Every method is called with every mixture of good, nil, zero, closed and failed tensors,
// so that a new one is covered without being listed.
func TestPromise2NothingPanics(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		good, gone := ramp(t, d, 1, 1), ramp(t, d, 1, 1)
		closeAll(t, gone)
		for name, bad := range map[string]*axle.Tensor{"nil": nil, "zero": new(axle.Tensor), "closed": gone, "failed": good.Reshape(5)} {
			for method := range reflect.TypeOf(good).Methods() {
				for place := range method.Type.NumIn() {
					args := plausible(method.Type, good)
					if place >= len(args) || args[place].Type() != reflect.TypeOf(good) {
						continue
					}
					args[place] = reflect.ValueOf(bad)
					for _, result := range method.Func.Call(args) {
						if y, ok := result.Interface().(*axle.Tensor); ok && y.Err() == nil {
							t.Errorf("%s takes a %s tensor as argument %d", method.Name, name, place)
						}
					}
				}
			}
			_, readErr := axle.Read[float32](bad)
			_, itemErr := axle.Item[float32](bad)
			scope := axle.NewScope()
			first := func(in ...*axle.Tensor) *axle.Tensor { return in[0].Sum() }
			value, _ := axle.Grad(first, bad)
			returned, _ := axle.Grad(func(...*axle.Tensor) *axle.Tensor { return bad }, good)
			for i, err := range []error{
				readErr, itemErr, axle.ReadInto(make([]float32, 1), bad), axle.Eval(t.Context(), good, bad), readError(t, bad),
				axle.Where(bad, good, good).Err(), axle.Where(good.IsNaN(), 1, bad).Err(), axle.Concat(0, good, bad).Err(),
				axle.Stack(0, bad).Err(), scope.Keep(scope.Track(bad)).Err(), value.Err(), returned.Err(),
				axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(first(in...)) })(bad)[0].Err(),
				axle.Jit(func(...*axle.Tensor) []*axle.Tensor { return list(bad) })(good)[0].Err(),
			} {
				if err == nil {
					t.Errorf("function %d takes a %s tensor", i, name)
				} else if name == "closed" {
					expectError(t, err, axle.ErrClosed, "closed")
				}
			}
		}
		for i, y := range list(floats(nil, 1), axle.Full(nil, axle.Int8, 1), axle.Arange(nil, axle.Int8, 1), good.To(nil), good.Add(nil)) {
			if y.Err() == nil {
				t.Errorf("call %d takes nil", i)
			}
		}
	})
}

// plausible makes arguments for a method: x for each tensor or operand, and zeros for the rest.
func plausible(method reflect.Type, x *axle.Tensor) (args []reflect.Value) {
	for in := range method.Ins() {
		switch {
		case method.IsVariadic() && len(args) == method.NumIn()-1:
		case reflect.TypeOf(x).AssignableTo(in):
			args = append(args, reflect.ValueOf(x))
		case in == reflect.TypeOf(x.Device()):
			args = append(args, reflect.ValueOf(x.Device()))
		case in == reflect.TypeOf(x.DType()):
			args = append(args, reflect.ValueOf(x.DType()))
		default:
			args = append(args, reflect.Zero(in))
		}
	}
	return args
}
