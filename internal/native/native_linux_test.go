//go:build !nonative

package native

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/axle/axle/internal/fault"
)

func libc(t testing.TB) *Library {
	t.Helper()
	lib, err := Search{What: "C library", Names: []string{"libabsent.so", "libc.so.6", "libc.so"}}.Load()
	if err != nil {
		t.Fatal(err)
	}
	return lib
}

func TestCall(t *testing.T) {
	lib := libc(t)
	tail := Call(lib.Symbol("strdup"), uintptr(unsafe.Pointer(CString("tensor"))))
	defer Call(lib.Symbol("free"), tail)
	if got := GoString((*byte)(Pointer(tail))); got != "tensor" {
		t.Errorf("strdup gave %q", got)
	}

	var atof func(string) float64
	Bind(&atof, lib.Symbol("atof"))
	if got := atof("2.5"); got != 2.5 {
		t.Errorf("atof gave %v", got)
	}

	numbers := [3]int32{3, 1, 2}
	compare := Callback(func(a, b *int32) uintptr { return uintptr(*a - *b) })
	Call(lib.Symbol("qsort"), uintptr(unsafe.Pointer(&numbers)), 3, 4, compare)
	if numbers != [3]int32{1, 2, 3} {
		t.Errorf("qsort gave %v", numbers)
	}

	var found, absent uintptr
	wantUnavailable(t, lib.Resolve(map[string]*uintptr{"free": &found, "axle_absent": &absent}), "axle_absent")
}

func TestStatusAndUnary(t *testing.T) {
	lib := libc(t)
	const length = 4
	text := Call(lib.Symbol("strdup"), uintptr(unsafe.Pointer(CString("tensor"))))
	defer Call(lib.Symbol("free"), text)
	buffer := Call(lib.Symbol("strdup"), uintptr(unsafe.Pointer(CString("zzzzzz"))))
	defer Call(lib.Symbol("free"), buffer)

	if got := Unary(&[2]uintptr{lib.Symbol("strlen"), text}); got != 6 {
		t.Errorf("strlen gave %d", got)
	}
	if got := Status(&[5]uintptr{lib.Symbol("strncmp"), text, buffer, length}); got >= 0 {
		t.Errorf("strncmp gave %d", got)
	}
	Status(&[5]uintptr{lib.Symbol("memccpy"), buffer, text, 'x', length}) // it takes all four arguments
	if got := GoString((*byte)(Pointer(buffer))); got != "tenszz" {
		t.Errorf("memccpy gave %q", got)
	}
}

func wantUnavailable(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, fault.ErrUnavailable) {
		t.Fatalf("got %v, want ErrUnavailable", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q does not mention %q", err, part)
		}
	}
}

func write(t *testing.T, data []byte, parts ...string) string {
	t.Helper()
	path := filepath.Join(parts...)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o700)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSearchOrder(t *testing.T) {
	root := filepath.Join(t.TempDir(), "odd[name")
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX", "PATH"} {
		t.Setenv(name, filepath.Join(root, name))
	}
	s := Search{
		What: "plugin", Env: "AXLE_TEST_PLUGIN", Dirs: []string{filepath.Join(root, "sdk")},
		Python: []string{"pkg*/libplugin.so"}, Names: []string{"libplugin.so"}, Install: "pip install pkg",
	}
	_, err := s.Load()
	wantUnavailable(t, err, "$AXLE_TEST_PLUGIN", s.Dirs[0], "Python", "libplugin.so", "pip install pkg")

	// Each place comes before all those above it.
	expect := func(dir string) {
		t.Helper()
		want := write(t, nil, root, dir, "libplugin.so")
		if got, err := s.Find(); got != want {
			t.Errorf("found %q (%v), want %q", got, err, want)
		}
	}
	write(t, []byte("#!/bin/sh\necho\necho '"+root+"/site'\n"), root, "PATH/python3")
	expect("site/pkg")
	expect("CONDA_PREFIX/lib/python3.12/site-packages/pkg")
	expect("VIRTUAL_ENV/lib/python3.13/site-packages/pkg2")
	expect("sdk")
	t.Setenv(s.Env, filepath.Join(root, "env"))
	_, err = s.Load()
	wantUnavailable(t, err, "$AXLE_TEST_PLUGIN", "no such file")
	expect("env")
	s.Path = filepath.Join(root, "option/libplugin.so")
	expect("option")
}

func TestOpenRefusesBadFiles(t *testing.T) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for path, want := range map[string]string{
		write(t, self[:1<<16], dir, "cut.so"):    "truncated",
		write(t, []byte("text"), dir, "text.so"): "text.so",
		dir:                                      "not a file",
	} {
		_, err := Open(path, false)
		wantUnavailable(t, err, want)
	}
}

func dereferenceNil() (recovered any) {
	defer func() { recovered = recover() }()
	var p *[2]int
	return p[os.Getpid()&1]
}

func TestGuardKeepsGoHandlers(t *testing.T) {
	lib := libc(t)
	handler := func(sig syscall.Signal) uintptr {
		a := new(action)
		Call(lib.Symbol("sigaction"), uintptr(sig), 0, uintptr(unsafe.Pointer(a)))
		return a.handler
	}
	steal := func(sig syscall.Signal) { Call(lib.Symbol("signal"), uintptr(sig), lib.Symbol("_exit")) }
	own := handler(syscall.SIGSEGV)

	Guard(func() {
		steal(syscall.SIGINT)
		Guard(func() { steal(syscall.SIGSEGV) })
	})
	if handler(syscall.SIGINT) != own || dereferenceNil() == nil {
		t.Error("a handler installed under Guard survived it")
	}

	// Without its flags, Go's handler would run on the wrong stack and end the process.
	new(FirstUse).Do(func() { Call(lib.Symbol("signal"), uintptr(syscall.SIGSEGV), own) })
	if dereferenceNil() == nil {
		t.Error("no panic")
	}

	steal(syscall.SIGSEGV)
	for deadline := time.Now().Add(time.Minute); handler(syscall.SIGSEGV) != own; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a handler installed after Guard was never replaced")
		}
	}
	if dereferenceNil() == nil {
		t.Error("no panic")
	}
}

func TestThreadsAreFewAndLocked(t *testing.T) {
	pool := NewThreads(3)
	var mu sync.Mutex
	calls := map[int]int{}
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			id := 0
			pool.Do(func() {
				id = syscall.Gettid()
				time.Sleep(50 * time.Microsecond)
				if syscall.Gettid() != id {
					t.Error("a call changed threads")
				}
			})
			mu.Lock()
			defer mu.Unlock()
			calls[id]++
		})
	}
	wg.Wait()
	if len(calls) > 3 || calls[0] != 0 {
		t.Errorf("calls by thread: %v, want at most 3 threads", calls)
	}
}

func BenchmarkCall(b *testing.B) {
	abs := libc(b).Symbol("abs")
	for b.Loop() {
		Call(abs, 1)
	}
}

func BenchmarkThreads(b *testing.B) {
	pool := NewThreads(1)
	for b.Loop() {
		pool.Do(func() {})
	}
}

var tiny = float32(1e-38)

func TestGuardKeepsSubnormals(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	flush := map[string]uint32{"amd64": 0x8040, "arm64": 1 << 24}[runtime.GOARCH] // as -ffast-math sets
	var inside float32
	Guard(func() {
		setFloatControl(floatControl() | flush)
		inside = tiny / 16
	})
	if after := tiny / 16; inside != 0 || after == 0 {
		t.Errorf("a subnormal is %v under the library's setting, and %v after it", inside, after)
	}
}
