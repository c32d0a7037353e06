//go:build !nonative && (amd64 || arm64)

package native

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// dlopen leaves the working folder out of the search, and adds a library's own folder for its dependencies.
// Windows has no local symbols.
func dlopen(path string, _ bool) (uintptr, error) {
	flags := uintptr(windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if filepath.Base(path) != path {
		abs, err := filepath.Abs(path)
		if err != nil {
			return 0, err
		}
		path, flags = abs, flags|windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	handle, err := windows.LoadLibraryEx(path, 0, flags)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return uintptr(handle), nil
}

func dlsym(handle uintptr, name string) uintptr {
	address, _ := windows.GetProcAddress(windows.Handle(handle), name)
	return address
}

// Go's exception handler runs before any that a library sets, so there is none to put back.
func enterGuard() {}
func leaveGuard() {}
