package vulkan

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan/vk"
)

func TestKernels(t *testing.T) {
	r := newRig(t, quiet, nil)
	fence := noise(0, 64)
	kerneltest.Run(t, r.Target(), func(k *kernel.Kernel, groups int, buffers [][]byte, params []uint64) error {
		step := plan.Step{Kernel: k, Groups: groups, Params: params}
		var slots []device.Block
		var reads []device.Read
		for i, data := range buffers {
			fenced := slices.Concat(data, fence)
			step.Buffers, slots = append(step.Buffers, i), append(slots, r.upload(fenced))
			reads = append(reads, device.Read{Src: slots[i], Dst: fenced})
		}
		prepared, release, err := prepare(r.backend, []plan.Step{step}, len(slots), 0)
		defer release()
		if err != nil {
			return err
		}
		err = errors.Join(r.Run(t.Context(), prepared, slots), r.Read(t.Context(), reads))
		for i, data := range buffers {
			if !bytes.Equal(reads[i].Dst[copy(data, reads[i].Dst):], fence) {
				return errors.New("the kernel wrote past a buffer")
			}
		}
		return err
	})
}

// Runs are queued back to back on blocks that they share with each other, and that slots share within a run.
func TestReplaysKeepTheOrderOfTheCalls(t *testing.T) {
	const slots, blockCount, groups, size = 10, 14, 300, 4 * lanes * 300
	r := newRig(t, quiet, nil)
	rng := rand.New(rand.NewPCG(1, 2))
	blocks, want := make([]device.Block, blockCount), make([][]byte, blockCount)
	for i := range blocks {
		want[i] = noise(i, size)
		blocks[i] = r.upload(want[i])
	}
	for _, length := range []int{1, 3, 12, 40} {
		steps := randomSteps(rng, length, slots, groups)
		prepared := r.prepare(steps, slots, size)
		for run := range 24 {
			choice := rng.Perm(blockCount)[:slots]
			if run%6 == 5 {
				choice[rng.IntN(slots)] = choice[rng.IntN(slots)]
			}
			i := rng.IntN(blockCount)
			if run%4 == 0 {
				want[i] = noise(run, size)
				r.must(r.Write(blocks[i], 0, want[i]))
			}
			r.must(r.Run(t.Context(), prepared, pick(blocks, choice)))
			simulate(steps, pick(want, choice))
		}
		for i, blk := range blocks {
			if !bytes.Equal(r.download(blk, 0, size), want[i]) {
				t.Fatalf("after replays of %d steps, block %d is wrong", length, i)
			}
		}
		if n := len(prepared.(*replay).recordings); length == 40 && n < 2 {
			t.Errorf("%d recordings, want one for each run in flight", n)
		}
	}
}

func pick[T any](from []T, choice []int) (picked []T) {
	for _, i := range choice {
		picked = append(picked, from[i])
	}
	return picked
}

func TestLargeGridsAndLongLaunches(t *testing.T) {
	r := newRig(t, quiet, nil)
	for _, groups := range []int{5003, 3*65535 + 2} {
		size := 4 * lanes * groups
		for _, flops := range []int{0, int(2.5 * float64(device.LongLaunch) * r.speed.Flops)} {
			step := mix(groups, 0, 0, 0, 7)
			step.Flops = flops
			want := noise(groups, size+4096)
			blk := r.upload(want)
			r.must(r.Wait(t.Context()))
			r.counters.Read(true)
			r.must(r.Run(t.Context(), r.prepare([]plan.Step{step}, 1, size), []device.Block{blk}))
			if got := r.counters.Submits.Load(); flops > 0 && got != 3 {
				t.Errorf("%d groups: a long launch took %d submissions, want 3", groups, got)
			}
			simulate([]plan.Step{step}, [][]byte{want})
			if !bytes.Equal(r.download(blk, 0, len(want)), want) {
				t.Errorf("%d groups, %d flops: wrong result", groups, flops)
			}
		}
	}
}

func TestLongReplayIsBoundedAndCancels(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var r rig
	r = newRig(t, quiet, func(name string) vk.Result {
		if name == "vkEndCommandBuffer" {
			if q := r.queue; q.submitted-q.retired >= depth {
				t.Errorf("%d batches are unfinished", q.submitted-q.retired)
			} else if q.submitted == 50 {
				cancel()
			}
		}
		return vk.Success
	})
	step := mix(64, 0, 0, 0, 1)
	step.Bytes = int(float64(device.LongSegment) * r.speed.Bytes)
	blk := r.upload(noise(0, 4*lanes*64))
	err := r.Run(ctx, r.prepare(slices.Repeat([]plan.Step{step}, 1000), 1, 0), []device.Block{blk})
	if submits := r.counters.Submits.Load(); !errors.Is(err, context.Canceled) || submits != 51 {
		t.Errorf("got %v after %d submissions, want a cancellation after 51", err, submits)
	}
	r.must(r.Wait(t.Context()))
}

func TestConcurrentRuns(t *testing.T) {
	const slots, groups, size = 4, 2, 4 * lanes * 2
	r := newRig(t, quiet, nil)
	steps := randomSteps(rand.New(rand.NewPCG(3, 4)), 20, slots, groups)
	shared := r.prepare(steps, slots, size)
	var wg sync.WaitGroup
	for g := range 100 {
		wg.Go(func() {
			for round := range 3 {
				if g%10 == round {
					ctx, cancel := context.WithTimeout(t.Context(), 50*time.Microsecond)
					if err := exercise(ctx, r.backend, shared, steps, slots, size, g); err != nil && ctx.Err() == nil {
						t.Error(err)
					}
					cancel()
					r.Trim()
				}
				if err := exercise(t.Context(), r.backend, shared, steps, slots, size, g); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if s := r.counters.Read(false); s.RecordTime <= 0 || s.SubmitTime <= 0 || s.WaitTime <= 0 || s.DeviceTime <= 0 {
		t.Errorf("a time was not counted: %+v", s)
	}
}

var errWrong = errors.New("wrong result")

// exercise uploads, runs the steps twice, reads back, checks and frees.
func exercise(ctx context.Context, b *backend, prepared device.Replay, steps []plan.Step, slots, size, seed int) error {
	blocks, want, reads := make([]device.Block, slots), make([][]byte, slots), make([]device.Read, slots)
	for i := range blocks {
		blk, err := b.Alloc(size)
		if err != nil {
			return err
		}
		defer b.Free(blk)
		blocks[i], want[i], reads[i] = blk, noise(seed+i, size), device.Read{Src: blk, Dst: make([]byte, size)}
		if err := b.Write(blk, 0, want[i]); err != nil {
			return err
		}
	}
	for range 2 {
		if err := b.Run(ctx, prepared, blocks); err != nil {
			return err
		}
		simulate(steps, want)
	}
	if err := b.Read(ctx, reads); err != nil {
		return err
	}
	for i := range want {
		if !bytes.Equal(reads[i].Dst, want[i]) {
			return errWrong
		}
	}
	return nil
}
