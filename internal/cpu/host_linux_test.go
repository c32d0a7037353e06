package cpu

import (
	"runtime/debug"
	"testing"
	"testing/fstest"
	"unsafe"
)

func TestContainerLimit(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		1000: {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"},
		300:  {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "500\n", "sys/fs/cgroup/a/memory.max": "300\n"},
		200:  {"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/x\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "200\n"},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := withinCgroups(root, 1000); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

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
