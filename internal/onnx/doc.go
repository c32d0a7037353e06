// Package onnx runs ONNX models by turning them into axle's public ops.
//
// [Open] parses a file and links each node to an operator. [File.Load] puts the weights on a device.
// A [Program] walks the graph once for each signature of its inputs, under axle.Jit, and does the
// arithmetic on shapes on the host as it goes. If the walk needs the value of something computed from
// an input (NonZero's operand, say), the program is walked for each run instead, reading what it needs.
//
// An operator is a function from a [call] to tensors, registered by the file that defines it.
// It reports a bad model with call.require or call.unsupported, which do not return.
package onnx
