//go:build !nonative && (linux || darwin || windows) && (amd64 || arm64)

package native

// floatControl returns the thread's rounding mode and treatment of subnormals.
func floatControl() uint32

func setFloatControl(control uint32)
