//go:build !linux

package hostmem

func limited() bool        { return false }
func limits(int64) []limit { return nil }
