package onnx

// The limits on a model, which docs/onnx.md states.
const (
	mostFileBytes = 2 << 30 // protobuf's own; external data may be any size
	mostMessages  = 1 << 22 // nodes, attributes, names and dimensions in a file
	mostNodes     = 1 << 20 // once every function is expanded
	mostNesting   = 32      // of subgraphs and function calls
	mostRank      = 32
	mostElements  = 1 << 40

	oldestOpset = 7
	newestOpset = 29
)
