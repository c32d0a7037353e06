package cuda

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/cudatest"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/expect"
)

const requestBytes = 2 * cudatest.SumLanes

var sumOfTwo = cudatest.Sum(2)

func add(to, x, y int) plan.Step {
	return plan.Step{Kernel: sumOfTwo, Groups: requestBytes / cudatest.SumLanes, Buffers: []int{to, x, y}}
}

// service is a model of three kernels. Its slots are the weights, the input, the output and a temporary.
type service struct {
	rig
	steps   []plan.Step
	replay  device.Replay
	weights device.Block
}

func newService(r rig) *service {
	s := &service{rig: r, steps: []plan.Step{add(3, 0, 1), add(3, 3, 1), add(2, 3, 0)}, weights: r.upload(noise(0, requestBytes))}
	s.replay = expect.Must(r.prepare(s.steps, 4, requestBytes))
	return s
}

func (s *service) newSlots() []device.Block {
	zeros := make([]byte, requestBytes)
	return []device.Block{s.weights, s.upload(zeros), s.upload(zeros), s.upload(zeros)}
}

func (s *service) start(slots []device.Block, seed int) error {
	return cmp.Or(s.Write(slots[1], 0, noise(seed, requestBytes)), s.Run(s.t.Context(), s.replay, slots))
}

func (s *service) finish(ctx context.Context, slots []device.Block, seed int) error {
	got := make([]byte, requestBytes)
	want := [][]byte{noise(0, requestBytes), noise(seed, requestBytes), bytes.Clone(got), bytes.Clone(got)}
	simulate(s.steps, want)
	if err := s.Read(ctx, []device.Read{{Src: slots[2], Dst: got}}); err != nil || bytes.Equal(got, want[2]) {
		return err
	}
	return errors.New("the result is wrong")
}

// inOneRound has all the work that f starts join one round, as if another caller were in the driver meanwhile.
func (r rig) inOneRound(f func()) {
	r.launching.Lock()
	defer r.launching.Unlock()
	f()
}

func TestALoneCallerUsesNoRound(t *testing.T) {
	f := newFake(t)
	s := newService(f.rig)
	slots := s.newSlots()
	for seed := range 3 {
		f.takeCalls()
		expect.OK(t, cmp.Or(s.start(slots, seed), s.finish(t.Context(), slots, seed)))
	}
	want := map[string]int{"cuMemcpyHtoDAsync_v2": 1, "cuGraphLaunch": 1, "cuLaunchKernelEx": 1, "cuEventRecord": 1}
	if got := f.takeCalls(); !maps.Equal(got, want) || f.round.memory.Load() != 0 {
		t.Errorf("the calls are %v, want %v", got, want)
	}
}

func TestARoundCostsAsManyCallsAsOneRequest(t *testing.T) {
	f := newFake(t)
	s := newService(f.rig)
	var all [][]device.Block
	for range 100 {
		all = append(all, s.newSlots())
	}
	f.takeCalls()
	f.inOneRound(func() {
		for seed, slots := range all {
			expect.OK(t, s.start(slots, seed))
			if !f.Busy(slots[3]) {
				t.Error("a block in the round is not busy")
			}
		}
	})
	expect.OK(t, f.Wait(t.Context()))
	if calls := f.takeCalls(); calls["cuLaunchKernelEx"] != 1+len(s.steps) || calls["cuMemcpyHtoDAsync_v2"] != 1 {
		t.Errorf("the calls are %v", calls)
	}
	for seed, slots := range all {
		expect.OK(t, s.finish(t.Context(), slots, seed))
		expect.Same(t, f.Busy(slots[3]), false)
	}
}

// Some callers give up on their reads, and leave their pinned memory to others.
func TestConcurrentCallersGetTheirOwnResults(t *testing.T) {
	onFakeAndGPU(t, func(t *testing.T, r rig) {
		s := newService(r)
		var wg sync.WaitGroup
		for caller := range 150 {
			slots := s.newSlots()
			wg.Go(func() {
				for seed := 40 * caller; seed < 40*(caller+1); seed++ {
					ctx, cancel := context.WithCancel(t.Context())
					if seed%7 == 0 {
						cancel()
					}
					err := cmp.Or(s.start(slots, seed), s.finish(ctx, slots, seed))
					if cancel(); err != nil && !errors.Is(err, context.Canceled) {
						t.Errorf("request %d: %v", seed, err)
					}
				}
			})
		}
		wg.Wait()
	})
}

// Short replays on a few blocks mostly depend on one another, and sometimes do not.
func TestRoundsKeepTheOrderOfTheCalls(t *testing.T) {
	onFakeAndGPU(t, func(t *testing.T, r rig) {
		const slots, blockCount = 3, 24
		rng := rand.New(rand.NewPCG(5, 6))
		blocks, want := make([]device.Block, blockCount), make([][]byte, blockCount)
		for i := range blocks {
			want[i] = noise(i, requestBytes)
			blocks[i] = r.upload(want[i])
		}
		programs := [][]plan.Step{{add(0, 1, 2)}, {add(0, 1, 1), add(1, 0, 2), add(0, 0, 1)}, {add(0, 0, 1), {Buffers: []int{2, 0}}}}
		var prepared []device.Replay
		for _, steps := range programs {
			prepared = append(prepared, expect.Must(r.prepare(steps, slots, requestBytes)))
		}
		for round := range 50 {
			r.inOneRound(func() {
				for call := range 60 {
					x, p := rng.Perm(blockCount), rng.IntN(len(programs))
					if call%4 == 0 {
						data, offset := noise(60*round+call, 1+rng.IntN(2*copyBytes)), copyBytes*rng.IntN(3)
						copy(want[x[0]][offset:], data)
						expect.OK(t, r.Write(blocks[x[0]], offset, data))
						continue
					}
					expect.OK(t, r.Run(t.Context(), prepared[p], []device.Block{blocks[x[0]], blocks[x[1]], blocks[x[2]]}))
					simulate(programs[p], [][]byte{want[x[0]], want[x[1]], want[x[2]]})
				}
			})
			for i := 0; i < blockCount; i += 2 {
				from := rng.IntN(4) * copyBytes / 2
				short, tail := make([]byte, 5), make([]byte, requestBytes-from)
				expect.OK(t, r.Read(t.Context(), []device.Read{{Src: blocks[i], Dst: short}, {Src: blocks[i+1], Offset: from, Dst: tail}}))
				if !bytes.Equal(short, want[i][:5]) || !bytes.Equal(tail, want[i+1][from:]) {
					t.Fatalf("after round %d, block %d or the next is wrong", round, i)
				}
			}
		}
	})
}

// The first read depends on a run, so its launch batch would come after that of the second, which has its pinned memory.
func TestAReadThatIsGivenUpSpoilsNoOther(t *testing.T) {
	s := newService(newFake(t).rig)
	slots, other := s.newSlots(), s.upload(noise(9, requestBytes))
	busy := unrecordedFence(nil) // keeps the flusher waiting
	s.round.reading[0] = busy
	expect.OK(t, s.start(slots, 1))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	expect.Error(t, s.finish(ctx, slots, 1), context.DeadlineExceeded)
	expect.Same(t, s.Busy(slots[2]), false)
	s.record(busy)
	if !bytes.Equal(s.download(other, requestBytes), noise(9, requestBytes)) {
		t.Error("the next read is wrong")
	}
}

func TestABlockIsFreedOnlyAfterItsRound(t *testing.T) {
	s := newService(newFake(t).rig)
	slots := s.newSlots()
	slots[1] = expect.Must(s.Alloc(requestBytes))
	s.inOneRound(func() { expect.OK(t, s.start(slots, 1)) })
	s.Free(slots[1])
	expect.OK(t, s.finish(t.Context(), slots, 1))
}

func TestAFailureInARoundReachesEveryCaller(t *testing.T) {
	for _, name := range []string{"cuMemcpyHtoDAsync_v2", "cuLaunchKernelEx", "cuEventRecord", "cuEventQuery"} {
		f := newFake(t)
		s := newService(f.rig)
		var wg sync.WaitGroup
		all := [][]device.Block{s.newSlots(), s.newSlots(), s.newSlots()}
		f.inOneRound(func() {
			for seed, slots := range all {
				expect.OK(t, s.start(slots, seed))
				wg.Go(func() {
					if err := s.finish(t.Context(), slots, seed); !errors.Is(err, fault.ErrDeviceLost) {
						t.Errorf("after %s fails, a read gives %v", name, err)
					}
				})
			}
			f.failAt(name)
		})
		wg.Wait()
	}
}

func TestASmallReadNeedsNoRoomOnTheDevice(t *testing.T) {
	driver := fakeDriver(t)
	r, data := rigOn(t, driver), noise(0, 20)
	blk := r.upload(data)
	driver.Faults.Store(new(func(name string) cu.Code {
		if name == "cuLibraryLoadData" || name == "cuMemAllocAsync" {
			return cu.ErrorOutOfMemory
		}
		return cu.Success
	}))
	expect.Same(t, r.download(blk, len(data)), data)
}

// A training loop reads a flag for each step's bounds checks in this way.
func TestManySmallReadsShareALaunch(t *testing.T) {
	f := newFake(t)
	reads := make([]device.Read, 32)
	for i := range reads {
		reads[i] = device.Read{Src: f.upload(noise(i, 4)), Dst: make([]byte, 4)}
	}
	f.takeCalls()
	expect.OK(t, f.Read(t.Context(), reads))
	if calls := f.takeCalls(); calls["cuLaunchKernelEx"] != 1 || calls["cuMemcpyDtoHAsync_v2"] != 0 {
		t.Errorf("the calls are %v", calls)
	}
	for i, r := range reads {
		if !bytes.Equal(r.Dst, noise(i, 4)) {
			t.Errorf("read %d is wrong", i)
		}
	}
}
