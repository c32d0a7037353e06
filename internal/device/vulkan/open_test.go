package vulkan

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/need"
)

func TestListAndOpen(t *testing.T) {
	needDevice(t)
	list := List()
	info := list[best(list)]
	t.Logf("%+v", info)
	uuid := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	if info.Name == "" || info.Driver == "" || !uuid.MatchString(info.UUID) ||
		info.MaxAllocation < 128<<20 || info.Memory < info.MaxAllocation || !slices.Contains(info.DTypes, dtype.BFloat16) {
		t.Errorf("incomplete description: %+v", info)
	}
	dev, err := Open(-1, quiet)
	if err != nil {
		t.Fatal(err)
	}
	if got := dev.Info().Spec; got != info.Spec {
		t.Errorf("opened %s, want %s", got, info.Spec)
	}
	if err := dev.Close(); err != nil {
		t.Error(err)
	}
	if _, err := Open(len(list), quiet); !errors.Is(err, fault.ErrUnavailable) {
		t.Errorf("one past the last device: got %v, want ErrUnavailable", err)
	}
}

func TestBest(t *testing.T) {
	worstFirst := []device.Info{
		{GPU: true, Discrete: true, Problem: fault.ErrUnavailable}, {}, {GPU: true}, {GPU: true, Discrete: true},
	}
	for i := range worstFirst {
		if got := best(slices.Concat(worstFirst[:i+1], worstFirst[:i+1])); got != i {
			t.Errorf("chose %d, want %d", got, i)
		}
	}
}

// The loader reads its variables once, so this takes a process of its own.
func TestNoDriver(t *testing.T) {
	const nowhere = "no such driver.json"
	if os.Getenv("VK_DRIVER_FILES") == nowhere {
		_, err := Open(-1, quiet)
		for _, err := range []error{err, List()[0].Problem} {
			if !errors.Is(err, fault.ErrUnavailable) || !strings.Contains(err.Error(), "install") {
				t.Errorf("got %v, want ErrUnavailable with advice", err)
			}
		}
		return
	}
	needDevice(t)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestNoDriver$")
	cmd.Env = append(os.Environ(), "VK_DRIVER_FILES="+nowhere, "VK_ICD_FILENAMES="+nowhere)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestNilDereferenceStillPanics(t *testing.T) {
	r := newRig(t, quiet, nil)
	r.must(work(t.Context(), r.backend))
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	t.Log(rig{}.info)
}

func TestValidationMessagesAreErrors(t *testing.T) {
	r := newRig(t, quiet, nil)
	if !r.instance.Validating {
		need.Missing(t, "validation", "the Vulkan validation layers are not installed")
	}
	// Two writes with no barrier between them, in a buffer that is never submitted.
	dst, src := r.alloc(4).(*block), r.alloc(4).(*block)
	c, err := r.dev.NewCommandBuffer()
	r.must(errors.Join(err, r.dev.Begin(c, true)))
	for range 2 {
		r.dev.Copy(c, dst.buffer, dst.offset, src.buffer, src.offset, 4)
	}
	if err := r.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), "WRITE_AFTER_WRITE") {
		t.Errorf("got %v, want a report of the hazard", err)
	}
}

func TestPipelineCacheOutlivesTheDevice(t *testing.T) {
	needDevice(t)
	cfg := quiet
	cfg.CacheDir = t.TempDir()
	session := func() (loaded int) {
		b, err := open(-1, cfg, nil)
		if err != nil {
			t.Fatal(err)
		}
		loaded = b.cache.saved
		if err := errors.Join(work(t.Context(), b), b.Close()); err != nil {
			t.Fatal(err)
		}
		return loaded
	}
	if first, second := session(), session(); first != 0 || second == 0 {
		t.Fatalf("loaded %d bytes and then %d, want none and then some", first, second)
	}
	files, _ := filepath.Glob(filepath.Join(cfg.CacheDir, "*"))
	for _, file := range files {
		if err := os.Truncate(file, 40); err != nil {
			t.Fatal(err)
		}
	}
	if damaged, mended := session(), session(); damaged != 0 || mended == 0 {
		t.Errorf("after damage, loaded %d bytes and then %d, want none and then some", damaged, mended)
	}
}

func TestCoopMatricesAreOffered(t *testing.T) {
	r := newRig(t, quiet, nil)
	if len(r.dev.Matrices) == 0 {
		need.Missing(t, "coopmat", r.info.Driver+" has no cooperative matrices")
	}
	if len(r.target.Matrices) == 0 || !slices.Contains(r.info.Features, "float16 matrices") {
		t.Errorf("the driver offers %+v, but the target has %+v", r.dev.Matrices, r.target.Matrices)
	}
}

// The target's bound on loops has to be true, since a driver that enforces one does so silently.
func TestLoopsRunAsLongAsPromised(t *testing.T) {
	r := newRig(t, quiet, nil)
	iterations := cmp.Or(r.target.MaxIterations, 300_000)
	b := kernel.NewBuilder("count", 1)
	out, state := b.Declare(kernel.Mem{Type: dtype.Uint32}), b.Var(b.Int(dtype.Uint32, 1))
	b.For(b.Int(dtype.Int32, 0), b.Param(dtype.Int32), b.Int(dtype.Int32, 1), func(kernel.Value) {
		b.Set(state, b.Op(kernel.Mul, b.Get(state), b.Int(dtype.Uint32, 69069)))
	})
	b.Store(out, b.Lane(), kernel.None, b.Get(state))
	step := plan.Step{Kernel: b.Finish(), Groups: 1, Buffers: []int{0}, Params: []uint64{uint64(iterations)}}
	blk := r.alloc(4)
	r.must(r.Run(t.Context(), r.prepare([]plan.Step{step}, 1, 4), []device.Block{blk}))
	want := uint32(1)
	for range iterations {
		want *= 69069
	}
	if got := binary.LittleEndian.Uint32(r.download(blk, 0, 4)); got != want {
		t.Errorf("after %d iterations got %d, want %d", iterations, got, want)
	}
}
