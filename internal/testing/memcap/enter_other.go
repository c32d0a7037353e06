//go:build !linux

package memcap

import "testing"

// Enter skips the test.
func Enter(t *testing.T) bool {
	t.Skip("the memory cap is for Linux")
	return false
}
