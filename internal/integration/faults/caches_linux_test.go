package faults

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/faulttest"
)

// cached are the devices that keep code on disk.
var cached = []string{"xla:cpu", "vulkan"}

// compute runs two programs of one signature, so that one's code in place of the other's would go unnoticed
// by XLA. It returns how many XLA compiled.
func compute(t *testing.T, cache string, specs ...string) (compiles int64) {
	t.Helper()
	for _, spec := range specs {
		d := devicetest.Open(t, spec, axle.WithCacheDir(cache))
		x := axle.FromSlice(d, []float32{-2, 3})
		expect.Same(t, devicetest.Read[float32](t, x.Neg()), []float32{2, -3})
		expect.Same(t, devicetest.Read[float32](t, x.Abs()), []float32{2, 3})
		if spec == "xla:cpu" {
			compiles = d.Stats().Compiles
		}
		expect.OK(t, d.Close())
	}
	return compiles
}

// warm returns a folder that holds all that compute needs.
func warm(t *testing.T) string {
	cache := t.TempDir()
	expect.Same(t, compute(t, cache, cached...), 2)
	return cache
}

func TestDamagedCacheIsRebuilt(t *testing.T) {
	cache, random := warm(t), rand.New(rand.NewPCG(5, 6))
	for name, damage := range map[string]func(own, another []byte) []byte{
		"emptied":   func(_, _ []byte) []byte { return nil },
		"truncated": func(own, _ []byte) []byte { return own[:len(own)-1] },
		"swapped":   func(_, another []byte) []byte { return another },
		"one bit flipped": func(own, _ []byte) []byte {
			own[random.IntN(len(own))] ^= 1 << random.IntN(8)
			return own
		},
	} {
		files, _ := faulttest.Contents(t, cache)
		// By size, so that an executable is swapped for the other.
		paths := slices.SortedFunc(maps.Keys(files), func(a, b string) int { return len(files[a]) - len(files[b]) })
		for i, path := range paths {
			expect.OK(t, os.WriteFile(path, damage([]byte(files[path]), []byte(files[paths[(i+1)%len(paths)]])), 0o600))
		}
		if damaged, rebuilt := compute(t, cache, cached...), compute(t, cache, "xla:cpu"); damaged != 2 || rebuilt != 0 {
			t.Errorf("%s: XLA compiled %d programs and then %d, want 2 and 0", name, damaged, rebuilt)
		}
	}
}

func TestKilledWhileWritingTheCache(t *testing.T) {
	if spec, cache := faulttest.Role(); spec != "" {
		faulttest.LimitFiles(t, true)
		compute(t, cache, spec)
		return
	}
	for _, spec := range cached {
		cache := t.TempDir()
		compute(t, "", spec)
		// Mesa has a cache of its own, which would be the first to meet the limit.
		t.Setenv("MESA_SHADER_CACHE_DISABLE", "true")
		faulttest.Die(t, faulttest.Child(t, spec, cache))
		_, before := faulttest.Contents(t, cache)
		faulttest.Age(t, cache)
		compute(t, cache, spec)
		if _, after := faulttest.Contents(t, cache); before == 0 || after > 0 {
			t.Errorf("%s: the kill left %d files behind, and a process an hour later %d", spec, before, after)
		}
	}
}

func TestSeveralProcessesShareACache(t *testing.T) {
	if role, cache := faulttest.Role(); role != "" {
		compute(t, cache, cached...)
		return
	}
	compute(t, "", cached...)
	cache := t.TempDir()
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { faulttest.Pass(t, faulttest.Child(t, "sharer", cache)) })
	}
	wg.Wait()
	if _, leftovers := faulttest.Contents(t, cache); leftovers > 0 || compute(t, cache, cached...) > 0 {
		t.Errorf("the cache lacks an entry, or has %d temporary files", leftovers)
	}
}

func TestReadOnlyCacheIsStillRead(t *testing.T) {
	if role, cache := faulttest.Role(); role != "" {
		if err := os.WriteFile(filepath.Join(cache, "probe"), nil, 0o600); !errors.Is(err, fs.ErrPermission) {
			t.Fatalf("writing to the folder: %v", err)
		}
		expect.Same(t, compute(t, cache, cached...), 1)
		expect.Same(t, compute(t, filepath.Join(cache, "new"), "xla:cpu"), 2)
		return
	}
	cache := t.TempDir()
	compute(t, "", "vulkan")
	compute(t, cache, "xla:cpu")
	expect.OK(t, errors.Join(os.Remove(expect.Must(filepath.Glob(filepath.Join(cache, "*")))[0]), os.Chmod(cache, 0o500)))
	defer func() { expect.OK(t, os.Chmod(cache, 0o700)) }()

	// Root obeys permissions once it has lost this capability. The loss is the thread's and its children's,
	// and the thread ends with the test's goroutine.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_DAC_OVERRIDE, 0, 0, 0); err != nil && os.Geteuid() == 0 {
		t.Skip("root cannot give up its privileges here: ", err)
	}
	faulttest.Pass(t, faulttest.Child(t, "reader", cache))
}

func TestFullDiskCostsOnlyTheCache(t *testing.T) {
	role, cache := faulttest.Role()
	switch role {
	case "":
		compute(t, "", cached...)
		inOwnMounts := func(role string) *exec.Cmd {
			child := faulttest.Child(t, role, t.TempDir())
			child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
			return child
		}
		if inOwnMounts("probe").Run() == nil {
			faulttest.Pass(t, inOwnMounts("small file system"))
		} else {
			faulttest.Pass(t, faulttest.Child(t, "small files", t.TempDir()))
		}
		return
	case "small files":
		faulttest.LimitFiles(t, false)
	default:
		if expect.OK(t, unix.Mount("cache", cache, "tmpfs", 0, "size=4k")); role == "probe" {
			return
		}
	}
	if os.WriteFile(filepath.Join(cache, "other"), make([]byte, 8<<10), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	expect.Same(t, compute(t, cache, cached...), 2)
	if files, leftovers := faulttest.Contents(t, cache); len(files) != 1 || leftovers > 0 {
		t.Errorf("there are %d files, and %d left behind", len(files), leftovers)
	}
}
