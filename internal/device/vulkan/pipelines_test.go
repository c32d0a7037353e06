package vulkan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/dtype"
)

// runNewKernel compiles a kernel that no cache can have seen, runs it at once, and checks its result.
func runNewKernel(b *backend, length int) error {
	k, salt := kernel.NewBuilder("new", lanes), rand.Int32()
	x, want := k.Param(dtype.Int32), int32(12345)
	for i := range int32(length) {
		x = k.Op(kernel.Xor, k.Op(kernel.Mul, x, k.Int(dtype.Int32, int(salt+i))), k.Op(kernel.Shr, x, k.Int(dtype.Int32, 3)))
		want = want*(salt+i) ^ want>>3
	}
	k.Store(k.Declare(kernel.Mem{Type: dtype.Int32}), k.Lane(), kernel.None, x)
	data := make([]byte, 4*lanes)
	if err := b.runOnce(plan.Step{Kernel: k.Finish(), Groups: 200, Params: []uint64{12345}, Buffers: []int{0}}, data); err != nil {
		return err
	}
	if got := int32(binary.LittleEndian.Uint32(data)); got != want {
		return fmt.Errorf("a new kernel gave %d, want %d", got, want)
	}
	return nil
}

// Without ExclusiveCreation, NVIDIA's driver hangs within a few thousand pipelines of this.
func TestConcurrentCompilesAndLaunches(t *testing.T) {
	rigs := []rig{newRig(t, quiet, nil), newRig(t, quiet, nil)}
	goroutines, each := 4, 3
	if rigs[0].info.GPU {
		goroutines, each = 32, 200
	}
	var all sync.WaitGroup
	for g := range goroutines {
		all.Go(func() {
			for i := range each {
				if err := runNewKernel(rigs[min(g%4, 1)].backend, 1+(g*each+i)*37%(1<<(i%9))); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}

func TestPipelineThatOverlapsASubmissionIsCreatedAgain(t *testing.T) {
	var (
		r                    rig
		creations, submitted atomic.Int32
		interrupt            atomic.Bool
		probes               sync.WaitGroup
	)
	r = newRig(t, quiet, func(name string) vk.Result {
		switch {
		case name == "vkQueueSubmit":
			submitted.Add(1)
		case name != "vkCreateComputePipelines" || !interrupt.Load():
		case creations.Add(1) == 1:
			r.must(r.queue.probe()) // which is free to submit during the slow first attempt
		default:
			before := submitted.Load()
			probes.Go(func() { _ = r.queue.probe() })
			time.Sleep(20 * time.Millisecond)
			if submitted.Load() != before {
				t.Error("a submission overlapped the second attempt")
			}
		}
		return vk.Success
	})
	r.dev.ExclusiveCreation = true
	interrupt.Store(true)
	err := runNewKernel(r.backend, 3)
	probes.Wait()
	r.must(errors.Join(err, r.Wait(context.Background())))
	if got := creations.Load(); got != 2 {
		t.Errorf("the pipeline was created %d times, want 2", got)
	}
}
