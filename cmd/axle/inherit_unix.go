//go:build unix

package main

import (
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// inherit passes f to a process under its present number. ExtraFiles would take the place of a descriptor
// that the user has passed, and may have named as /dev/fd/3.
func inherit(_ *exec.Cmd, f *os.File) error {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFD, 0)
	return err
}

// inherited takes over such a file, and keeps it from processes that this one starts.
func inherited(handle uintptr) *os.File {
	unix.CloseOnExec(int(handle))
	return os.NewFile(handle, "pipe")
}
