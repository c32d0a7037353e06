package main

import (
	"os"
	"os/exec"
	"syscall"
)

// inherit passes f to a process under its present handle.
func inherit(process *exec.Cmd, f *os.File) error {
	if process.SysProcAttr == nil {
		process.SysProcAttr = new(syscall.SysProcAttr)
	}
	handle, attributes := syscall.Handle(f.Fd()), process.SysProcAttr
	attributes.AdditionalInheritedHandles = append(attributes.AdditionalInheritedHandles, handle)
	return syscall.SetHandleInformation(handle, syscall.HANDLE_FLAG_INHERIT, syscall.HANDLE_FLAG_INHERIT)
}

// inherited takes over such a file, and keeps it from processes that this one starts.
func inherited(handle uintptr) *os.File {
	syscall.CloseOnExec(syscall.Handle(handle))
	return os.NewFile(handle, "pipe")
}
