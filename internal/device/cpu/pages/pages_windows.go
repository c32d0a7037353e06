package pages

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var flushInstructionCache = windows.NewLazySystemDLL("kernel32.dll").NewProc("FlushInstructionCache")

func address(pages []byte) uintptr { return uintptr(unsafe.Pointer(&pages[0])) }

func mapPages(bytes int) ([]byte, error) {
	at, err := windows.VirtualAlloc(0, uintptr(bytes), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&at)), bytes), nil
}

func protect(pages []byte, access uint32) error {
	return windows.VirtualProtect(address(pages), uintptr(len(pages)), access, new(uint32))
}

func forbid(pages []byte) error { return protect(pages, windows.PAGE_NOACCESS) }

func seal(pages []byte) error {
	if err := protect(pages, windows.PAGE_EXECUTE_READ); err != nil {
		return err
	}
	if ok, _, err := flushInstructionCache.Call(uintptr(windows.CurrentProcess()), address(pages), uintptr(len(pages))); ok == 0 {
		return err
	}
	return nil
}

func unmap(pages []byte) error { return windows.VirtualFree(address(pages), 0, windows.MEM_RELEASE) }
