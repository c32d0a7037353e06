//go:build unix

package cpu

import "golang.org/x/sys/unix"

func mapPages(bytes int) ([]byte, error) {
	pages, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		preferHugePages(pages)
	}
	return pages, err
}

func forbidPages(pages []byte) error { return unix.Mprotect(pages, unix.PROT_NONE) }

// unmapPages can fail only if the process has too many mappings, and then nothing can be done.
func unmapPages(pages []byte) { _ = unix.Munmap(pages) }
