package qnn

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/axle/axle/internal/native"
)

func mapFile(f *os.File, size int) (data []byte, unmap func(), err error) {
	mapping, err := windows.CreateFileMapping(windows.Handle(f.Fd()), nil, windows.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, nil, err
	}
	defer windows.CloseHandle(mapping) //nolint:errcheck // the view holds its own reference
	address, err := windows.MapViewOfFile(mapping, windows.FILE_MAP_READ, 0, 0, uintptr(size))
	if err != nil {
		return nil, nil, err
	}
	return unsafe.Slice((*byte)(native.Pointer(address)), size), func() { _ = windows.UnmapViewOfFile(address) }, nil
}
