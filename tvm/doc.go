// Package tvm loads libraries compiled by Apache TVM and calls their functions.
//
//	m, err := tvm.Load("kernels.so")
//	if err != nil { return err }
//	defer m.Close()
//	add, err := m.Function("add")
//	if err != nil { return err }
//	defer add.Close()
//	_, err = add.Call(a, b, sum) // dlpack arrays; a kernel writes to the last ones
//
// It works with the current runtime, tvm-ffi, and with the classic C API of TVM 0.20 and before. The runtime
// is opened on first use, from $AXLE_TVM_LIBRARY, the active Python environment or the system; see [Open].
// [NewVM] runs a whole Relax model. Package model does that too, on axle's tensors.
//
// A library is machine code and can do anything that the program can, so load only those that you trust.
//
// # Values
//
// Calls and callbacks take and return these types:
//
//	nil, bool, string, []byte
//	int64, float64              any Go integer or float may be passed
//	*dlpack.Array               an *axle.Tensor may be passed, and is read-only
//	dlpack.DataType, dlpack.Device, [Shape], [Pointer]
//	[]any                       a tuple of any of these
//	*[Module], *[Function]      a [Func] may be passed
//	*[Object]                   anything else, to be passed back
//
// The caller closes the arrays, modules, functions and objects that it gets, which [Close] does for any value,
// or leaves them to the collector. They may be closed in any order, and even during a call.
package tvm
