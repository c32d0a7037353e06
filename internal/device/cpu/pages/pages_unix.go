//go:build unix

package pages

import "golang.org/x/sys/unix"

func mapPages(bytes int) ([]byte, error) {
	return unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
}

func forbid(pages []byte) error { return unix.Mprotect(pages, unix.PROT_NONE) }
func seal(pages []byte) error   { return unix.Mprotect(pages, unix.PROT_READ|unix.PROT_EXEC) }
func unmap(pages []byte) error  { return unix.Munmap(pages) }
