package memcap

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	variable = "AXLE_TEST_CAPPED"

	mostBytes   = 1 << 30
	mostSeconds = 30 // of processor time, which a busy machine does not stretch
)

// Enter runs the calling top-level test again in a child process that may have 1 GiB of memory. It returns true in
// the child, which goes on with the test, and false in the parent once the child has ended.
func Enter(t *testing.T) bool {
	t.Helper()
	if os.Getenv(variable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(os.Environ(), variable+"=1")
		out, err := child.CombinedOutput()
		if t.Logf("%.4000s", out); err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
			t.Errorf("under the cap: %v", err)
		}
		return false
	}
	for resource, most := range map[int]uint64{unix.RLIMIT_DATA: mostBytes, unix.RLIMIT_CPU: mostSeconds} {
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: most}); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := unix.Mmap(-1, 0, mostBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err == nil {
		t.Fatal("the system does not enforce the cap")
	}
	return true
}
