package tvmtest

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/gputest"
	"github.com/axle/axle/tvm"
)

// CUDA is Shared for the kernel add and the network, each compiled for CUDA and for the CPU. A machine that has TVM's
// runtime but not its compiler names a copy of the folder in $AXLE_TEST_TVM_CUDA.
func CUDA(t testing.TB) string {
	t.Helper()
	if Runtime(t).Classic {
		t.Skip("the classic runtime is tested on the CPU only")
	}
	if folder := os.Getenv("AXLE_TEST_TVM_CUDA"); folder != "" {
		return folder
	}
	return kept(t, "cuda")
}

// OnStandIn is gputest.OnStandIn with TVM's own CUDA back end.
func OnStandIn(t *testing.T, pattern string) {
	CUDA(t)
	gputest.OnStandIn(t, pattern, filepath.Join(filepath.Dir(Runtime(t).Path), "libtvm_runtime_cuda.so"))
}

// OnGPU is CUDA for a test that runs those libraries. Until it ends, TVM has a compiler for kernels that were left as source.
func OnGPU(t testing.TB) string {
	t.Helper()
	gputest.Context(t)
	folder := CUDA(t)
	const name = "tvm_callback_cuda_compile"
	expect.OK(t, tvm.Register(name, func(args ...any) (any, error) {
		if gputest.StandIn() {
			return compileForHost(t, args[0].(string))
		}
		return os.ReadFile(compile(t, args[0].(string), "nvcc", "-cubin", "-arch=native"))
	}))
	t.Cleanup(func() { expect.OK(t, tvm.Register(name, nil)) })
	return folder
}

func compile(t testing.TB, source string, command ...string) string {
	path := filepath.Join(t.TempDir(), "kernels.cu")
	expect.OK(t, os.WriteFile(path, []byte(source), 0o600))
	if said, err := exec.CommandContext(t.Context(), command[0], append(command[1:], path, "-o", path+".out")...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, said)
	}
	return path + ".out"
}

// hostPrelude makes C++ of kernels whose threads do not cooperate. The stand-in runs one thread at a time.
const hostPrelude = `
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#define __global__
#define __launch_bounds__(n)
using std::max;
struct index3 { unsigned x, y, z; } blockIdx, threadIdx;
extern "C" int count_parameters(char *name) { %s return 0; }
`

func compileForHost(t testing.TB, source string) ([]byte, error) {
	const start = `extern "C" __global__`
	kernels, counts := source[strings.Index(source, start):], ""
	for line := range strings.Lines(kernels) {
		if declaration, ok := strings.CutSuffix(line, ");\n"); ok && strings.HasPrefix(line, start) {
			_, declaration, _ = strings.Cut(declaration, ") ")
			name, parameters, _ := strings.Cut(declaration, "(")
			counts += fmt.Sprintf("if (!strcmp(name, %q)) return %d;", name, strings.Count(parameters, ",")+1)
		}
	}
	return []byte(compile(t, fmt.Sprintf(hostPrelude, counts)+kernels, "c++", "-O1", "-shared", "-fPIC", "-xc++") + "\x00"), nil
}

// Near compares the network's results on a GPU with those on the CPU. A GPU fuses products into its sums, of which the
// longest have 256 terms, so they differ by some roundings of the largest result.
func Near(t testing.TB, got, want []float32) {
	t.Helper()
	scale := float64(max(slices.Max(want), -slices.Min(want)))
	if !slices.EqualFunc(got, want, func(g, w float32) bool { return math.Abs(float64(g-w)) <= 1e-5*scale }) {
		t.Errorf("got %v, want %v", got, want)
	}
}
