package cpu

import "golang.org/x/sys/unix"

func hostMemory() int64 {
	bytes, _ := unix.SysctlUint64("hw.memsize")
	return int64(bytes)
}

func processorName() string {
	name, _ := unix.Sysctl("machdep.cpu.brand_string")
	return name
}
