// Package pages takes memory straight from the system, for tensors and for generated code.
package pages

import "sync/atomic"

// Faults, if a test sets it, is given the name of each call before it is made. An error is returned in place
// of making the call, except by Unmap, which cannot fail.
var Faults atomic.Pointer[func(name string) error]

func injected(name string) error {
	if f := Faults.Load(); f != nil {
		return (*f)(name)
	}
	return nil
}

// Map returns zeroed, writable pages.
func Map(bytes int) ([]byte, error) {
	if err := injected("Map"); err != nil {
		return nil, err
	}
	return mapPages(bytes)
}

// Forbid makes pages inaccessible.
func Forbid(pages []byte) error {
	if err := injected("Forbid"); err != nil {
		return err
	}
	return forbid(pages)
}

// Seal makes pages executable, and no longer writable. It fails if the system would not run them.
func Seal(pages []byte) error {
	if err := injected("Seal"); err != nil {
		return err
	}
	if err := checkUnsignedCode(); err != nil {
		return err
	}
	return seal(pages)
}

// Unmap gives back what Map returned. The system refuses only a process that has too many mappings,
// and then nothing can be done.
func Unmap(pages []byte) {
	_ = injected("Unmap")
	_ = unmap(pages)
}
