// Package custom runs your own GPU kernels among axle's ops: SPIR-V on a vulkan device, and PTX on a cuda device.
//
// A launch is a node of the lazy graph, like any op. It works under Jit, Map and control flow, shares a submission with the
// work around it, and shows in profiles. It has no derivative unless axle.CustomGrad gives it one.
//
// A kernel is trusted code. axle checks a launch against the kernel's declarations and the device's limits, but not what the
// kernel does. One that reads or writes out of bounds, or is not valid, can corrupt any tensor or crash the process.
// A kernel must write every element of its outputs, which start with arbitrary contents, and must not write its inputs.
// Its outputs must depend only on its inputs and constants, since axle drops unused launches and merges equal ones.
//
// PTX has been run on an H200. SPIR-V has been run on lavapipe, and not on a GPU.
package custom
