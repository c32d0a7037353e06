// Package faulttest runs parts of a test in child processes, which can be killed or denied what they need.
package faulttest

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const roleVariable, folderVariable = "AXLE_TEST_ROLE", "AXLE_TEST_FOLDER"

// Child returns a command that runs the test again, where Role gives role and folder.
func Child(t *testing.T, role, folder string) *exec.Cmd {
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern, "-test.v", "-test.timeout", "5m")
	// A child that dies cannot remove its own temporary folders.
	cmd.Env = append(os.Environ(), roleVariable+"="+role, folderVariable+"="+folder, "TMPDIR="+t.TempDir())
	return cmd
}

// Role is empty unless this process is a Child.
func Role() (role, folder string) { return os.Getenv(roleVariable), os.Getenv(folderVariable) }

// Pass runs a Child, and fails the test unless it passes there.
func Pass(t *testing.T, child *exec.Cmd) {
	t.Helper()
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Errorf("in a child: %v\n%s", err, out)
	}
}
