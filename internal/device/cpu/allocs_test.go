//go:build !race

package cpu

import "testing"

// The race detector makes sync.Pool drop objects at random.
func TestSteadyLaunchAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, smallCall(t)); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
