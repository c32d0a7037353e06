//go:build !linux

package pages

// PreferHuge does nothing: only Linux takes such advice.
func PreferHuge([]byte) {}
