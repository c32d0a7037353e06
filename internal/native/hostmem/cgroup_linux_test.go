package hostmem

import (
	"fmt"
	"math"
	"testing"
	"testing/fstest"
)

func TestRoomForTensorsInAContainer(t *testing.T) {
	const mib = 1 << 20
	size := func(n int) string { return fmt.Sprintln(n * mib) }
	const own, tensors = 30 * mib, 20 * mib
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no limit": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, math.MaxInt64},
		"no limit in version 1": {map[string]string{
			"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, math.MaxInt64},
		"a parent's limit, with pages not yet touched": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": size(1600), "sys/fs/cgroup/a/memory.max": size(800),
			"sys/fs/cgroup/a/memory.current": size(5),
		}, (800 - 100 - 10) * mib},
		"other processes count, and cached files do not": {map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": size(800), "sys/fs/cgroup/memory.current": size(790),
			"sys/fs/cgroup/memory.stat": "anon " + size(320) + "active_file " + size(70) + "inactive_file " + size(400),
		}, (800 - 100 - 300) * mib},
		"version 1, from inside a container": {map[string]string{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/x\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": size(256),
			"sys/fs/cgroup/memory/memory.usage_in_bytes": size(100), "sys/fs/cgroup/memory/memory.stat": "total_inactive_file " + size(50),
		}, (256 - 64 - 30) * mib},
		"nearly full": {map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": size(800), "sys/fs/cgroup/memory.current": size(760),
		}, 30 * mib},
	} {
		root := fstest.MapFS{}
		for name, text := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		got := int64(math.MaxInt64)
		for _, g := range findCgroups(root) {
			got = min(got, g.measure(root, own).forTensors(tensors))
		}
		if got != c.want {
			t.Errorf("%s: got %d MiB, want %d", name, got/mib, c.want/mib)
		}
	}
}
