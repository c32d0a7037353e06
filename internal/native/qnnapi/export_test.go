package qnnapi

import "testing"

// Sabotage has hook answer for each call until the test ends.
func Sabotage(t *testing.T, hook func(name string) uintptr) {
	faults.Store(&hook)
	t.Cleanup(func() { faults.Store(nil) })
}
