package gputest

import (
	"debug/elf"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/cudatest"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/cc"
	"github.com/axle/axle/internal/testing/expect"
)

var (
	//go:embed testdata/streams.c
	driverSource string
	//go:embed testdata/runtime.c
	runtimeSource string
)

const standInVariable = "AXLE_TEST_CUDA_STAND_IN"

// StandIn reports whether this process has the stand-in for the driver, which runs none of axle's ops.
func StandIn() bool { return os.Getenv(standInVariable) != "" }

// OnStandIn runs the tests that match pattern again, in a process whose CUDA driver is testdata/streams.c.
// If client is not empty, it is a library that needs CUDA's runtime too.
func OnStandIn(t *testing.T, pattern, client string) {
	if !native.Enabled || runtime.GOOS != "linux" {
		t.Skip("this needs a build for Linux that loads libraries")
	}
	folder := t.TempDir()
	needed := map[string][]string{"": cu.Symbols()} // by library, of which the driver's symbols name none
	if client != "" {
		file := expect.Must(elf.Open(client))
		defer file.Close()
		for _, s := range expect.Must(file.ImportedSymbols()) {
			if strings.HasPrefix(s.Name, "cu") {
				needed[s.Library] = append(needed[s.Library], s.Name)
			}
		}
	}
	driver := filepath.Join(folder, "libcuda.so.1")
	cc.Library(t, driver, cudatest.Completed(driverSource, needed[""]), "-Wl,-soname,libcuda.so.1")
	delete(needed, "")
	for name, symbols := range needed {
		cc.Library(t, filepath.Join(folder, name), cudatest.Completed(runtimeSource, symbols), "-Wl,--default-symver,-soname,"+name+",--no-as-needed,"+driver)
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern, "-test.v", "-test.timeout", "5m")
	again.Env = append(os.Environ(), standInVariable+"=1", "LD_LIBRARY_PATH="+folder, "AXLE_REQUIRE=cuda,"+os.Getenv("AXLE_REQUIRE"))
	if out, err := again.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}
