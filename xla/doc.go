// Package xla runs StableHLO modules, such as those that JAX exports, and writes axle functions as StableHLO.
//
// Ordinary tensor code needs nothing from this package to run in XLA, only a device:
//
//	dev, err := axle.Open("xla:cpu") // or "xla:cuda", "xla:cuda:1"
//
// The device is a PJRT plugin, a shared library that is found through [axle.WithPlugin], $AXLE_PJRT_PLUGIN or
// the active Python environment. "pip install xla-cpu-pjrt" installs one.
//
// [Compile] turns a module's text or bytecode into an [Executable], which runs on that device's tensors:
//
//	exe, err := xla.Compile(dev, module)
//	if err != nil { return err }
//	defer exe.Close()
//	out, err := exe.Run(ctx, x, y)
//
// A module keeps its own semantics, not axle's: its precision, and what it does with an index out of range.
// XLA is not hardened against hostile modules, so compile only those that you trust.
//
// [Export] goes the other way, and needs no plugin. Package model runs modules from files, by input name.
package xla
