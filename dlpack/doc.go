// Package dlpack holds strided arrays that other libraries can share, by the DLPack convention.
//
// An [Array] is a mutable view of memory. It comes from [New], from a Go slice ([Wrap]), from an address
// ([WrapPointer]), from another library ([Import]) or from a tensor ([FromTensor]):
//
//	a, err := dlpack.FromTensor(ctx, t) // no copy on the CPU or a CUDA GPU
//	if err != nil { return err }
//	defer a.Close()
//	managed, err := a.Export() // for a C function that takes a DLManagedTensorVersioned*
//
// Views, exports and tensors share an array's memory, and each keeps it alive. It is given back exactly once,
// after the last of them is closed, deleted or collected, on whichever thread that happens.
//
// An array on a CUDA GPU follows DLPack's rules for streams. See [Stream].
//
// Every function is safe for concurrent use, Close included. Writes to the same elements are the caller's to order.
package dlpack
