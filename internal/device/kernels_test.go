package device

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestConcurrentLoadsCompileEachKernelOnce(t *testing.T) {
	r := newRig(t, Config{})
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			if _, err := r.Load(planOf(nil, adding(i%3, 1, 0), adding(7, 1, 1), adding(7, 1, 1))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if r.Stats(false).Compiles != 4 {
		t.Errorf("%d compiles", r.Stats(false).Compiles)
	}
}

func TestEvictedKernelLivesAsLongAsItsProgram(t *testing.T) {
	r := newRig(t, Config{})
	held := r.load(planOf(nil, adding(0, 1, 0)))
	for i := range cachedKernels + 10 {
		r.load(planOf(nil, adding(i+1, 1, 0))).Release()
	}
	before := r.ledger.codes.Load()
	held.Release()
	if before != cachedKernels+1 || r.ledger.codes.Load() != cachedKernels {
		t.Errorf("%d kernels, and %d after the release", before, r.ledger.codes.Load())
	}
}

func TestFailedCompileIsNotRemembered(t *testing.T) {
	r := newRig(t, Config{})
	p := planOf(nil, adding(1, 1, 0))
	r.ledger.compileErr = io.EOF
	if _, err := r.Load(p); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	r.ledger.compileErr, p.Steps[0].Kernel.Name = nil, "bug"
	if _, err := r.Load(p); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v", err)
	}
	r.load(planOf(nil, adding(1, 1, 0)))
}

func TestKernelsCompileInParallel(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	r, meet := newRig(t, Config{}), make(chan struct{})
	r.ledger.beforeCompile = func() {
		select {
		case meet <- struct{}{}:
		case <-meet:
		case <-time.After(30 * time.Second): // only turns a hang into a failure
			t.Error("a kernel was compiled alone")
		}
	}
	r.load(planOf(nil, adding(1, 1, 0), adding(2, 1, 1)))
}
