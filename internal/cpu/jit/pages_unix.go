//go:build unix

package jit

import "golang.org/x/sys/unix"

// mapCode copies image to new pages, which are made executable only once they are no longer writable.
func mapCode(image []byte) ([]byte, error) {
	pages, err := unix.Mmap(-1, 0, len(image), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	copy(pages, image)
	if err := unix.Mprotect(pages, unix.PROT_READ|unix.PROT_EXEC); err != nil {
		unmapCode(pages)
		return nil, err
	}
	flushInstructions(pages)
	return pages, nil
}

func unmapCode(pages []byte) {
	_ = unix.Munmap(pages) // nothing can be done about a failure
}
