// Package cudatest finds the parts of NVIDIA's toolkit that check the CUDA back end on a machine with no GPU.
package cudatest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/cc"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

// Toolkit returns the path of a file that one of NVIDIA's Python packages has, or ends the test.
func Toolkit(t testing.TB, module, file string) string {
	t.Helper()
	script := "import importlib, sys; print(list(importlib.import_module(sys.argv[1]).__path__)[0], end='')"
	folder, err := exec.CommandContext(t.Context(), need.Python(t, "nvidia"), "-c", script, "nvidia."+module).Output()
	if err != nil {
		need.Missing(t, "python", "no package nvidia."+module+": "+err.Error())
	}
	return filepath.Join(string(folder), file)
}

// Driver builds a stand-in for the driver's library, and returns its path. Each of the given functions that the source
// lacks succeeds and does nothing.
func Driver(t testing.TB, source string, symbols []string) string {
	t.Helper()
	if !native.Enabled || runtime.GOOS != "linux" {
		t.Skip("this needs a build for Linux that loads libraries")
	}
	path := filepath.Join(t.TempDir(), "driver.so")
	cc.Library(t, path, Completed(source, symbols))
	return path
}

// Completed adds to some C each of the given functions that it lacks, to succeed and do nothing.
func Completed(source string, symbols []string) string {
	for _, symbol := range symbols {
		if !strings.Contains(source, symbol+"(") {
			source += "int " + symbol + "() { return 0; }\n"
		}
	}
	return source
}

// SumLanes is the number of bytes that each group of Sum takes.
const SumLanes = 32

// Sum returns a kernel that stores in its first array the sum of the bytes of some further ones.
func Sum(terms int) *kernel.Kernel {
	b := kernel.NewBuilder("sum", SumLanes)
	result := b.Declare(kernel.Mem{Type: dtype.Uint8})
	at := b.Op(kernel.Add, b.Op(kernel.Mul, b.Group(), b.Int(dtype.Int32, SumLanes)), b.Lane())
	sum := b.Int(dtype.Uint32, 0)
	for range terms {
		sum = b.Op(kernel.Add, sum, b.Load(b.Declare(kernel.Mem{Type: dtype.Uint8}), at, kernel.None))
	}
	b.Store(result, at, kernel.None, sum)
	return b.Finish()
}

// Assemble has NVIDIA's assembler compile a module, and returns what it says. It ends the test if the module is refused.
func Assemble(t testing.TB, text string, flags ...string) string {
	t.Helper()
	ptxas, source := Toolkit(t, "cuda_nvcc", "bin/ptxas"), filepath.Join(t.TempDir(), "kernels.ptx")
	expect.OK(t, os.WriteFile(source, []byte(text), 0o600))
	said, err := exec.CommandContext(t.Context(), ptxas, append(flags, "--warning-as-error", "-o", source+".cubin", source)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%.2000s", flags, err, said)
	}
	return string(said)
}

// AssembleKernels has NVIDIA's assembler compile some kernels, many to a module, and returns what it says of each.
func AssembleKernels(t testing.TB, kernels []*kernel.Kernel, arch ptx.Arch, flags ...string) string {
	t.Helper()
	var module strings.Builder
	for i, k := range kernels {
		text, err := ptx.Emit(mathlib.Lower(k, ptx.Target(arch, 1)), arch)
		expect.OK(t, err)
		header, entry, _ := strings.Cut(text, ".visible .entry "+ptx.Entry)
		if i == 0 {
			module.WriteString(header)
		}
		fmt.Fprintf(&module, ".visible .entry %s%d%s", ptx.Entry, i, entry)
	}
	return Assemble(t, module.String(), append(flags, fmt.Sprint("-arch=", arch))...)
}
