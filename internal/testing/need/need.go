// Package need lets a test skip when something that it needs is not installed, and lets CI forbid that.
package need

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// Missing ends a test that cannot run without name. It skips with the reason,
// or fails if $AXLE_REQUIRE, a comma-separated list, holds name or "all".
func Missing(t testing.TB, name, reason string) {
	t.Helper()
	if required(name) {
		t.Fatalf("AXLE_REQUIRE demands %s: %s", name, reason)
	}
	t.Skipf("needs %s: %s", name, reason)
}

func required(name string) bool {
	for item := range strings.SplitSeq(os.Getenv("AXLE_REQUIRE"), ",") {
		if item = strings.TrimSpace(item); item == name || item == "all" {
			return true
		}
	}
	return false
}

// Symlink makes name a symbolic link to target, or ends the test as Missing does, under the name "symlink".
func Symlink(t testing.TB, target, name string) {
	t.Helper()
	err := os.Symlink(target, name)
	if err == nil {
		_, err = os.Readlink(name) // Wine reports success and makes nothing
	}
	if err != nil {
		Missing(t, "symlink", err.Error())
	}
}

// ReferenceData returns the content of a file of published results, which is kept outside the repository.
// If there is no such file, it ends the test as Missing does, under the name "reference-data".
func ReferenceData(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		Missing(t, "reference-data", err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// findModules locates modules without importing them, which takes seconds for the large ones.
const findModules = `import importlib.util, sys
print(" ".join(m for m in sys.argv[1:] if importlib.util.find_spec(m) is None), end="")`

// pythonProblems maps an interpreter and its wanted modules to what is wrong with them, or "".
var pythonProblems sync.Map

// Python returns the interpreter in $AXLE_TEST_PYTHON, having checked that it has the given top-level modules.
// Otherwise it ends the test as Missing does, under the name "python".
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	python := os.Getenv("AXLE_TEST_PYTHON")
	if python == "" {
		Missing(t, "python", "AXLE_TEST_PYTHON is not set; scripts/test sets it")
	}
	key := python + " " + strings.Join(modules, " ")
	problem, known := pythonProblems.Load(key)
	if !known {
		problem = pythonProblem(t, python, modules)
		pythonProblems.Store(key, problem)
	}
	if problem != "" {
		Missing(t, "python", problem.(string))
	}
	return python
}

func pythonProblem(t testing.TB, python string, modules []string) string {
	absent, err := exec.CommandContext(t.Context(), python, append([]string{"-c", findModules}, modules...)...).Output()
	switch {
	case err != nil:
		return python + ": " + err.Error()
	case len(absent) > 0:
		return python + " lacks " + string(absent)
	}
	return ""
}
