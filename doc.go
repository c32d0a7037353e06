// Package axle runs tensor programs on whatever accelerator the machine has, with no cgo and nothing to install.
//
//	dev, err := axle.Open("auto") // the best hardware GPU, else the CPU
//	if err != nil {
//		return err
//	}
//	defer dev.Close()
//
//	x := axle.FromSlice(dev, pixels, 64, 784)
//	w := axle.FromSlice(dev, weights, 784, 10)
//	probs, err := axle.Read[float32](x.MatMul(w).Mul(0.5).Softmax(-1))
//
// # Tensors are immutable and lazy
//
// An op returns at once, with a new [Tensor]. [Read], [Item], [Fetch] and [Eval] compute what they need,
// fusing many ops into few kernels. Shapes broadcast and axes count from either end, as in NumPy.
// Two tensors must agree in dtype and device; a Go number takes the tensor's dtype.
//
// # Errors stick
//
// Nothing panics. An op that fails returns a tensor that carries the error, and so does every op on that,
// so a chain needs one check, where it is read. The message names the op, its operands and the caller's line.
//
// # Transforms
//
// [Grad] differentiates a function and [Jit] compiles one, so that calling it again costs microseconds.
// [Scan], [While], [Cond] and [Map] keep loops and branches on the device. They compose in any order.
//
// # Memory
//
// A tensor's memory goes back when it is closed, when its [Scope] is, or when the garbage collector
// finds it unreachable; axle prods the collector when the device runs short. Closing is never needed
// for safety, and any order is safe.
//
// Everything is safe for concurrent use.
package axle
