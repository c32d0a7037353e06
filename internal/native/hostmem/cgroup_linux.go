package hostmem

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroupFiles names what differs between the two versions of control groups.
type cgroupFiles struct {
	limit, usage string
	caches       []string // the figures in memory.stat that the kernel reclaims before it kills
}

var (
	version1 = cgroupFiles{
		limit: "memory.limit_in_bytes", usage: "memory.usage_in_bytes",
		caches: []string{"total_active_file", "total_inactive_file"},
	}
	version2 = cgroupFiles{
		limit: "memory.max", usage: "memory.current",
		caches: []string{"active_file", "inactive_file", "slab_reclaimable"},
	}
)

type cgroup struct {
	folder string
	files  cgroupFiles
}

// findCgroups returns those with a memory limit, among the process's control group and the ones above it.
func findCgroups(root fs.FS) (limited []cgroup) {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers, files := fields[1], version2
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			files = version1
		} else if controllers != "" {
			continue
		}
		for dir := path.Clean("/" + fields[2]); ; dir = path.Dir(dir) {
			g := cgroup{folder: path.Join("sys/fs/cgroup", controllers, dir), files: files}
			if g.limit(root) < noLimit {
				limited = append(limited, g)
			}
			if dir == "/" {
				break
			}
		}
	}
	return limited
}

func (g cgroup) number(root fs.FS, file string) int64 {
	text, _ := fs.ReadFile(root, path.Join(g.folder, file))
	n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64) // zero for "max", or no file
	return n
}

func (g cgroup) limit(root fs.FS) int64 {
	if bytes := g.number(root, g.files.limit); bytes > 0 {
		return bytes
	}
	return noLimit
}

// measure counts every process in the group, and no less than this one's own bytes.
func (g cgroup) measure(root fs.FS, own int64) limit {
	used, stat := g.number(root, g.files.usage), readFigures(root, path.Join(g.folder, "memory.stat"))
	for _, cache := range g.files.caches {
		used -= stat[cache]
	}
	bytes := g.limit(root)
	return limit{name: "its control group", bytes: bytes, used: max(used, own), reserve: max(bytes/8, arena), slack: heapSlack}
}
