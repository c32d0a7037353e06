// Package cc runs the C compiler for tests, which check bindings against headers and build stand-ins for libraries.
package cc

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/need"
)

// run compiles some source and returns what the compiler prints. It ends the test if there is no compiler.
func run(t testing.TB, source string, flags ...string) (said string, err error) {
	t.Helper()
	if _, err := exec.LookPath("cc"); err != nil || runtime.GOOS == "windows" {
		need.Missing(t, "cc", "no C compiler for Unix")
	}
	cmd := exec.CommandContext(t.Context(), "cc", append(flags, "-xc", "-")...)
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// Header returns an installed header after preprocessing. If there is none, it ends the test as need.Missing does, under name.
func Header(t testing.TB, name, header string) string {
	t.Helper()
	text, err := run(t, "#include <"+header+">\n", "-E")
	if err != nil {
		need.Missing(t, name, header+" is not installed: "+err.Error())
	}
	return text
}

// Check fails the test if some source, such as a list of static assertions, does not compile.
func Check(t testing.TB, source string, flags ...string) {
	t.Helper()
	if said, err := run(t, source, append(flags, "-fsyntax-only")...); err != nil {
		t.Errorf("%v\n%s", err, said)
	}
}

// Library builds a shared library at path, or ends the test.
func Library(t testing.TB, path, source string, flags ...string) {
	t.Helper()
	if said, err := run(t, source, append(flags, "-shared", "-fPIC", "-o", path)...); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
}
