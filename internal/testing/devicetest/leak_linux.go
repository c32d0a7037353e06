package devicetest

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"
)

// Resident returns the bytes of memory that the process has, once Go has given back what it can.
func Resident(t *testing.T) int {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		t.Fatal(err)
	}
	var size, pages int
	_, err = fmt.Sscan(string(statm), &size, &pages)
	if err != nil {
		t.Fatal(err)
	}
	return pages * os.Getpagesize()
}

// StaysFlat fails if count steps, after a fifth as many to warm up, add more than allowed bytes.
func StaysFlat(t *testing.T, count, allowed int, step func(i int)) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	for i := range count / 5 {
		step(count + i)
	}
	before := Resident(t)
	for i := range count {
		step(i)
	}
	grown := Resident(t) - before
	t.Logf("resident memory grew by %d KiB", grown>>10)
	if grown > allowed {
		t.Errorf("that is more than %d KiB", allowed>>10)
	}
}
