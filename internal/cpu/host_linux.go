package cpu

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// hostMemory is the machine's memory or, if that is less, the container's or what ulimit allows.
func hostMemory() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	bytes := uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // it has 32 bits on some machines
	for _, resource := range []int{unix.RLIMIT_DATA, unix.RLIMIT_AS} {
		if limit := new(unix.Rlimit); unix.Getrlimit(resource, limit) == nil {
			bytes = min(bytes, limit.Cur)
		}
	}
	return withinCgroups(os.DirFS("/"), int64(bytes))
}

// withinCgroups lowers bytes to the tightest limit on the process's control group and those above it.
func withinCgroups(root fs.FS, bytes int64) int64 {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "memory" {
			continue
		}
		file := "memory.max"
		if fields[1] == "memory" {
			file = "memory.limit_in_bytes"
		}
		for dir := path.Clean("/" + fields[2]); ; dir = path.Dir(dir) {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", fields[1], dir, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
				bytes = min(bytes, limit)
			}
			if dir == "/" {
				break
			}
		}
	}
	return bytes
}

var processorName = sync.OnceValue(func() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return ""
})
