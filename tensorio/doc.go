// Package tensorio loads and saves tensors in the files of NumPy (.npy, .npz) and safetensors.
//
// A file is a map from names to tensors. A .npy file has the one name "".
//
//	weights, err := tensorio.Load(dev, "model.safetensors")
//	...
//	err = tensorio.Save("model.npz", weights)
//
// [Load] tells the format from the content, and [Save] from the extension. [Inspect] lists a file
// without reading its data, and [Read] takes a file that is not on disk, such as an embedded one.
// For a checkpoint in several safetensors files, give Load or Inspect its *.index.json.
//
// Loading never runs code from a file, and believes no size that the file's length does not bear out.
// Dtypes that axle lacks (objects, strings, complex numbers, 8-bit floats) can be listed, but loading them is [axle.ErrUnsupported].
// Only safetensors can hold bfloat16, and no format holds the 2- and 4-bit integers.
package tensorio
