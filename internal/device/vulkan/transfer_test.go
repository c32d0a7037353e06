package vulkan

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
)

func TestManyTransfersTakeOneSubmission(t *testing.T) {
	r := newRig(t, quiet, nil)
	var reads []device.Read
	for i := range 200 {
		reads = append(reads, device.Read{Src: r.upload(noise(i, 3+37*i)), Offset: i % 3, Dst: make([]byte, 1+37*i)})
	}
	r.must(r.Read(t.Context(), reads))
	for i, read := range reads {
		if !bytes.Equal(read.Dst, noise(i, 3+37*i)[i%3:][:len(read.Dst)]) {
			t.Fatalf("tensor %d is wrong", i)
		}
	}
	if got := r.counters.Submits.Load(); got != 1 {
		t.Errorf("%d submissions, want 1", got)
	}
}

// The tensor is larger than the staging area, and than the 128 MiB that a descriptor may be limited to.
func TestHugeTensor(t *testing.T) {
	const groups = (136 << 20) / (4 * lanes)
	r := newRig(t, quiet, nil)
	want := bytes.Repeat(noise(1, 1<<20+1), 137)
	blk := r.upload(want)
	steps := []plan.Step{mix(groups, 0, 0, 0, 5)}
	r.must(r.Run(t.Context(), r.prepare(steps, 1, len(want)), []device.Block{blk}))
	simulate(steps, [][]byte{want})
	if !bytes.Equal(r.download(blk, 3, len(want)-3), want[3:]) {
		t.Error("wrong result")
	}
	if r.staging.bytes > 2*stagingBytes {
		t.Errorf("%d bytes of staging", r.staging.bytes)
	}
}

func TestLargestAllocation(t *testing.T) {
	r := newRig(t, quiet, nil)
	if _, err := r.Alloc(int(r.info.MaxAllocation) + 1<<20); !errors.Is(err, fault.ErrOutOfMemory) {
		t.Errorf("got %v, want ErrOutOfMemory", err)
	}
	size := int(r.info.MaxAllocation)
	if testing.Short() || !r.info.Discrete {
		size = min(size, 1<<30) // it is the host's memory
	}
	blk, want := r.alloc(size), noise(2, 1001)
	r.must(r.Write(blk, size-len(want), want))
	if !bytes.Equal(r.download(blk, size-len(want), len(want)), want) {
		t.Error("the last bytes are wrong")
	}
}

func TestConcurrentTransfersShareTheStagingArea(t *testing.T) {
	r := newRig(t, quiet, nil)
	source := noise(3, chunkBytes+1<<20)
	var wg sync.WaitGroup
	for g := range 12 {
		want, blk := source[g:], r.alloc(len(source))
		wg.Go(func() {
			got := make([]byte, len(want))
			err := errors.Join(r.Write(blk, 0, want), r.Read(t.Context(), []device.Read{{Src: blk, Dst: got}}))
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("goroutine %d: wrong data, error %v", g, err)
			}
		})
	}
	wg.Wait()
}

func TestCancelledReadCanBeTriedAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := newRig(t, quiet, nil)
	want := noise(4, 3*chunkBytes)
	blk := r.upload(want)
	r.must(r.Wait(ctx))
	r.queue.timeline.enlist(nil) // so that nobody sees the device finish
	time.AfterFunc(5*time.Millisecond, cancel)
	err := r.Read(ctx, []device.Read{{Src: blk, Dst: make([]byte, len(want))}})
	r.queue.timeline.wake(true)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	if !bytes.Equal(r.download(blk, 0, len(want)), want) {
		t.Error("wrong data")
	}
}

func TestFreeWaitsForQueuedWork(t *testing.T) {
	r := newRig(t, quiet, nil)
	r.stageWrites()
	first, err := r.Alloc(100)
	r.must(err)
	address := first.(*block).address()
	r.must(r.Write(first, 0, noise(5, 100)))
	r.Free(first)
	if r.alloc(100).(*block).address() == address {
		t.Error("memory was reused before its upload had run")
	}
	r.must(r.Wait(t.Context()))
	if r.alloc(100).(*block).address() != address {
		t.Error("memory was not reused afterwards")
	}
}
