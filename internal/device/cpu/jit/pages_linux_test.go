package jit

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/need"
)

// The test forbids executable memory as systemd's MemoryDenyWriteExecute does. That cannot be undone, so it runs in a child.
func TestRefusedExecutableMemory(t *testing.T) {
	const child = "AXLE_TEST_REFUSE_CODE"
	if sets, needs := instructionSets(); len(sets) == 0 {
		need.Missing(t, "machine-code", "this CPU lacks "+needs)
	}
	if _, err := unix.PrctlRetInt(unix.PR_GET_MDWE, 0, 0, 0, 0); err != nil {
		t.Skip("this kernel cannot refuse executable memory: ", err)
	}
	if os.Getenv(child) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	if err := unix.Prctl(unix.PR_SET_MDWE, unix.PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	if _, err := Host(); !errors.Is(err, fault.ErrUnavailable) || !strings.Contains(err.Error(), "executable memory") {
		t.Errorf("Host: %v", err)
	}
}
