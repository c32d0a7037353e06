//go:build unix

package atomicfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// hold locks a claim. Where the file system has no locks, nobody can take that one either, and so nothing is swept.
func hold(claim *os.File) {
	for errors.Is(unix.Flock(int(claim.Fd()), unix.LOCK_EX), unix.EINTR) {
		continue
	}
}

func removeUnlessHeld(path string) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil {
		_ = os.Remove(path)
	}
}
