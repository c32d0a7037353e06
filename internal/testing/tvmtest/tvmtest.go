// Package tvmtest has real TVM compile the libraries that tests load.
package tvmtest

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/tvm"
)

//go:embed testdata/fixtures.py
var script string

// Runtime opens the runtime, or ends the test as need.Missing does.
func Runtime(t testing.TB) tvm.Runtime {
	t.Helper()
	r, err := tvm.Open("")
	if errors.Is(err, axle.ErrUnavailable) {
		need.Missing(t, "tvm", err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// Python returns an interpreter that has the given generation of TVM.
func Python(t testing.TB, classic bool) string {
	t.Helper()
	if !classic {
		return need.Python(t, "tvm")
	}
	python := os.Getenv("AXLE_TEST_CLASSIC_TVM_PYTHON")
	if python == "" {
		need.Missing(t, "tvm-classic", "AXLE_TEST_CLASSIC_TVM_PYTHON is not set; scripts/test sets it")
	}
	return python
}

// Compile fills folder with the named parts of testdata/fixtures.py, and returns it.
func Compile(t testing.TB, classic bool, folder string, parts ...string) string {
	t.Helper()
	compile := exec.CommandContext(t.Context(), Python(t, classic), append([]string{"-c", script}, parts...)...)
	compile.Dir = folder
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return folder
}

// Shared returns a folder with the kernels and the network, for the runtime in use. It lasts between runs,
// and must not be changed.
func Shared(t testing.TB) string {
	t.Helper()
	return kept(t, "kernels", "parallel_add", "network")
}

func kept(t testing.TB, parts ...string) string {
	t.Helper()
	r := Runtime(t)
	installed, err := os.Stat(r.Path)
	expect.OK(t, err)
	folder, err := need.Folder("tvm", fmt.Sprint(r.Path, installed.ModTime().Unix(), parts, script), func(folder string) error {
		Compile(t, r.Classic, folder, parts...)
		return nil
	})
	expect.OK(t, err)
	return folder
}

// Classic runs the tests that match pattern again on the classic runtime, which takes a process of its own.
func Classic(t *testing.T, pattern string) {
	if Runtime(t).Classic {
		t.Skip("this process has the classic runtime")
	}
	environment := filepath.Dir(filepath.Dir(Python(t, true)))
	args := []string{"-test.run", pattern, "-test.v", "-test.timeout", "5m"}
	if testing.Short() {
		args = append(args, "-test.short")
	}
	again := exec.CommandContext(t.Context(), os.Args[0], args...)
	again.Env = append(os.Environ(), "AXLE_TVM_LIBRARY=", "VIRTUAL_ENV="+environment)
	out, err := again.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
}
