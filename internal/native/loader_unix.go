//go:build !nonative && (linux || darwin) && (amd64 || arm64)

package native

import (
	"runtime"

	"github.com/ebitengine/purego"
)

func dlopen(path string, global bool) (uintptr, error) {
	// dlerror is per thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if global {
		return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	}
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func dlsym(handle uintptr, name string) uintptr {
	address, _ := purego.Dlsym(handle, name)
	return address
}
