// Package qnn runs context binaries, which are models compiled for a Snapdragon's Hexagon NPU, through
// Qualcomm's QNN libraries. They are opened at run time, so a program cross-compiles with no SDK.
// Package model loads the same files with less to write.
//
// A [Runtime] is a back end and its device, a [Context] is a loaded binary, and a [Graph] is one model in it:
//
//	rt, err := qnn.Open(qnn.WithPerformance(qnn.Burst))
//	if err != nil { return err }
//	defer rt.Close() // closes its contexts and graphs too
//	c, err := rt.LoadFile("model.bin")
//	if err != nil { return err }
//	g, err := c.Graph("") // the only one
//	if err != nil { return err }
//	out, err := g.Run(ctx, dev, x)
//
// [Graph.Run] takes and returns tensors, and converts between floats and the graph's quantised integers.
// [Graph.Execute] hands byte slices to QNN as they are.
//
// Everything is safe for concurrent use. Calls on one graph take turns, and different graphs do not wait for each
// other. Close waits for the calls in flight, closes children first, and may be called again; later calls give
// axle.ErrClosed. A child keeps its parent from being collected, and the collector closes what is dropped.
//
// The tests run on Qualcomm's emulator of the NPU for Linux on x86-64. No physical NPU has been used.
package qnn
