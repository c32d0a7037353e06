//go:build !unix && !windows

package mapped

import "os"

func mapFile(f *os.File, size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := f.ReadAt(data, 0)
	return data, err
}

func unmap([]byte) {}
func evict([]byte) {}
