package jit

import (
	"runtime"

	"github.com/axle/axle/internal/device/cpu/pages"
)

// mapCode copies image to new pages, which are made executable only once they are no longer writable.
func mapCode(image []byte) ([]byte, error) {
	code, err := pages.Map(len(image))
	if err != nil {
		return nil, err
	}
	copy(code, image)
	if err := pages.Seal(code); err != nil {
		unmapCode(code)
		return nil, err
	}
	if runtime.GOOS != "windows" { // there, sealing has done it
		flushInstructions(code)
	}
	return code, nil
}

func unmapCode(code []byte) { pages.Unmap(code) }
