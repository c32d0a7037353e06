package cpu

import (
	"runtime/debug"
	"testing"
	"unsafe"
)

func TestTheByteAfterAGuardedBlockFaults(t *testing.T) {
	m := &memory{guard: true}
	b, err := m.Alloc(128)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Free(b)
	m.Fit(b, 77)
	beyond := unsafe.Slice(&m.Bytes(b)[0], 78)
	beyond[76] = 1

	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	t.Errorf("it can be read: %d", beyond[77])
}
