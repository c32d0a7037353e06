package cpu

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func address(pages []byte) uintptr { return uintptr(unsafe.Pointer(&pages[0])) }

func mapPages(bytes int) ([]byte, error) {
	at, err := windows.VirtualAlloc(0, uintptr(bytes), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&at)), bytes), nil
}

func forbidPages(pages []byte) error {
	var old uint32
	return windows.VirtualProtect(address(pages), uintptr(len(pages)), windows.PAGE_NOACCESS, &old)
}

func unmapPages(pages []byte) { _ = windows.VirtualFree(address(pages), 0, windows.MEM_RELEASE) }
