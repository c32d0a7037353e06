//go:build unix

package onnx

import (
	"os"

	"golang.org/x/sys/unix"
)

func mapFile(f *os.File, size int) ([]byte, error) {
	return unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_PRIVATE)
}

func unmap(data []byte) { _ = unix.Munmap(data) }

// evict gives up the pages that have been read, so that a weight is not resident both here and on the device.
func evict(data []byte) { _ = unix.Madvise(data, unix.MADV_DONTNEED) }
