//go:build unix && !linux && !darwin

package cpu

func hostMemory() int64     { return 0 }
func processorName() string { return "" }
