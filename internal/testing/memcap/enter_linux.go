package memcap

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/axle/axle/internal/testing/expect"
)

const (
	variable = "AXLE_TEST_CAPPED"

	mostBytes   = 1 << 30
	mostSeconds = 30 // of processor time, which a busy machine does not stretch
)

// Enter runs the calling test again in a child process that may have 1 GiB of memory. It returns true in
// the child, which goes on with the test, and false in the parent once the child has ended.
func Enter(t *testing.T) bool {
	t.Helper()
	return enter(t, unix.RLIMIT_DATA, mostBytes)
}

// EnterWithRoom is Enter for a child that may take that many bytes more than it starts with, as counted by
// ulimit's flag -v or -d. What a Go program starts with depends on the machine.
func EnterWithRoom(t *testing.T, flag string, bytes int) bool {
	t.Helper()
	resource, column := unix.RLIMIT_DATA, 5
	if flag == "-v" {
		resource, column = unix.RLIMIT_AS, 0
	}
	statm := strings.Fields(string(expect.Must(os.ReadFile("/proc/self/statm"))))
	return enter(t, resource, expect.Must(strconv.Atoi(statm[column]))*os.Getpagesize()+bytes)
}

func enter(t *testing.T, resource, bytes int) bool {
	t.Helper()
	if os.Getenv(variable) == "" {
		only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+only, "-test.v")
		child.Env = append(os.Environ(), variable+"=1")
		out, err := child.CombinedOutput()
		if t.Logf("%.4000s", out); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
			t.Errorf("under the cap: %v", err)
		}
		return false
	}
	for resource, most := range map[int]uint64{resource: uint64(bytes), unix.RLIMIT_CPU: mostSeconds} {
		expect.OK(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: most}))
	}
	if _, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err == nil {
		t.Fatal("the system does not enforce the cap")
	}
	return true
}
