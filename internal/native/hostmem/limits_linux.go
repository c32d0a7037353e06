package hostmem

import (
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/axle/axle/internal/native"
)

const (
	// The Go heap takes address space in arenas of this size. So does glibc's malloc, for each thread.
	arena = 64 << 20

	// Beside one thread for each processor, the Go runtime has a monitor and some that wait in system calls.
	spareThreads = 4
	usualStack   = 8 << 20

	// noLimit is below what ulimit and version 1 of control groups give for none.
	noLimit = 1 << 62
)

var (
	root          = os.DirFS("/")
	limitedGroups = sync.OnceValue(func() []cgroup { return findCgroups(root) })
	shareHeaps    = sync.OnceFunc(native.ShareHeaps)
)

func limited() bool {
	return len(limitedGroups()) > 0 || min(ulimit(unix.RLIMIT_AS), ulimit(unix.RLIMIT_DATA)) < noLimit
}

// limits measures the process, whose tensors hold that many bytes.
func limits(tensors int64) []limit {
	all := ulimits()
	for _, g := range limitedGroups() {
		// A group is charged for a page only once it is touched, which the process's own soon will be.
		all = append(all, g.measure(root, tensors+metric(goTotal)-metric(goReleased)))
	}
	return all
}

func ulimits() (all []limit) {
	space, data := ulimit(unix.RLIMIT_AS), ulimit(unix.RLIMIT_DATA)
	if min(space, data) == noLimit {
		return nil
	}
	status := readFigures(root, "proc/self/status")
	threadsToCome := max(int64(runtime.GOMAXPROCS(0))+spareThreads-status["Threads:"], 1)
	stack := ulimit(unix.RLIMIT_STACK) // which is also the size of a new thread's
	if stack == noLimit {
		stack = usualStack
	}
	if space < noLimit {
		shareHeaps()
		all = append(all, limit{
			name: "ulimit -v", bytes: space, used: status["VmSize:"] << 10, mapped: true,
			stacks: threadsToCome * stack, reserve: max(space/8, (4+threadsToCome)*arena), slack: arena + heapSlack,
		})
	}
	if data < noLimit {
		all = append(all, limit{
			name: "ulimit -d", bytes: data, used: status["VmData:"] << 10, mapped: true,
			stacks: threadsToCome * stack, reserve: max(data/8, 2*arena), slack: heapSlack,
		})
	}
	return all
}

func ulimit(resource int) int64 {
	var l unix.Rlimit
	if unix.Getrlimit(resource, &l) != nil {
		return noLimit
	}
	return int64(min(l.Cur, noLimit))
}

// readFigures reads a file whose lines each have a name and a number.
func readFigures(root fs.FS, file string) map[string]int64 {
	text, _ := fs.ReadFile(root, file) // without the file, nothing is known to be in use
	figures := make(map[string]int64)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			figures[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	return figures
}
