// Package conformance is one test suite, written against the public API, that every device must pass.
//
//	go test ./internal/integration/conformance                         every device that opens
//	go test ./internal/integration/conformance -devices cpu,vulkan     these, which must open ($AXLE_TEST_DEVICES also picks)
//	go test ./internal/integration/conformance -short                  about a fifth, for emulators and the race detector
//	go test ./internal/integration/conformance -run Random -programs 5000 -seed 1000
//
// The test binary reads no file, so "go test -c" makes one that can be carried to another machine.
//
// Most tests write a program once and run it twice: on the device, and on package reference, which
// works out from the arithmetic which results are right. A failure prints the program as Go.
package conformance
