package vulkan

import (
	"context"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/need"
)

var quiet = device.Config{Logger: slog.New(slog.DiscardHandler)}

func needDevice(t testing.TB) {
	t.Helper()
	list := List()
	if err := list[best(list)].Problem; err != nil {
		need.Missing(t, "vulkan", err.Error())
	}
}

// rig is a backend whose failures end the test, and which must have nothing left allocated at the end.
type rig struct {
	*backend
	t testing.TB
}

func newRig(t testing.TB, cfg device.Config, faults vk.Faults) rig {
	t.Helper()
	needDevice(t)
	b, err := open(-1, cfg, faults)
	r := rig{b, t}
	r.must(err)
	t.Cleanup(func() {
		b.Trim()
		if b.queue.timeline.err() == nil && b.tensors.bytes+b.staging.bytes+int(b.staged.Load()) != 0 {
			t.Errorf("left over: %d bytes of tensors, %d of staging", b.tensors.bytes, b.staged.Load())
		}
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// stageWrites makes a new rig one whose tensors the host cannot reach.
func (r rig) stageWrites() { r.tensors.allocate = tensorSlabs(r.dev, 0) }

func (r rig) must(err error) {
	if err != nil {
		r.t.Helper()
		r.t.Fatal(err)
	}
}

func (r rig) alloc(size int) device.Block {
	blk, err := r.Alloc(size)
	r.must(err)
	r.t.Cleanup(func() { r.Free(blk) })
	return blk
}

func (r rig) upload(data []byte) device.Block {
	blk := r.alloc(len(data))
	r.must(r.Write(blk, 0, data))
	return blk
}

func (r rig) download(blk device.Block, offset, size int) []byte {
	data := make([]byte, size)
	r.must(r.Read(context.Background(), []device.Read{{Src: blk, Offset: offset, Dst: data}}))
	return data
}

// prepare makes a replay of steps whose slots all have one size.
func (r rig) prepare(steps []plan.Step, slots, size int) device.Replay {
	prepared, release, err := prepare(r.backend, steps, slots, size)
	r.t.Cleanup(release)
	r.must(err)
	return prepared
}

func prepare(b *backend, steps []plan.Step, slots, size int) (prepared device.Replay, release func(), err error) {
	compiled := map[*kernel.Kernel]device.Code{}
	release = func() {
		if prepared != nil {
			prepared.Release()
		}
		for _, c := range compiled {
			c.Release()
		}
	}
	codes := make([]device.Code, len(steps))
	for i, s := range steps {
		codes[i] = compiled[s.Kernel]
		if codes[i] == nil && s.Kernel != nil {
			if codes[i], err = b.Compile(s.Kernel); err != nil {
				return nil, release, err
			}
			compiled[s.Kernel] = codes[i]
		}
	}
	prepared, err = b.Prepare(steps, codes, slices.Repeat([]int{size}, slots))
	return prepared, release, err
}

const lanes = 32

// mixKernel is out[i] = 3*x[i] + y[i] + k, on Uint32.
var mixKernel = func() *kernel.Kernel {
	b := kernel.NewBuilder("mix", lanes)
	words := kernel.Mem{Type: dtype.Uint32}
	out, x, y := b.Declare(words), b.Declare(words), b.Declare(words)
	i := b.Op(kernel.Add, b.Op(kernel.Mul, b.Group(), b.Int(dtype.Int32, lanes)), b.Lane())
	sum := b.Op(kernel.Add, b.Op(kernel.Mul, b.Load(x, i, kernel.None), b.Int(dtype.Uint32, 3)), b.Load(y, i, kernel.None))
	b.Store(out, i, kernel.None, b.Op(kernel.Add, sum, b.Param(dtype.Uint32)))
	return b.Finish()
}()

func mix(groups, out, x, y int, k uint64) plan.Step {
	return plan.Step{Kernel: mixKernel, Groups: groups, Buffers: []int{out, x, y}, Params: []uint64{k}}
}

// simulate does the steps in order in plain Go.
func simulate(steps []plan.Step, slots [][]byte) {
	word := binary.LittleEndian
	for _, s := range steps {
		out, x := slots[s.Buffers[0]], slots[s.Buffers[1]]
		if s.Kernel == nil {
			copy(out, x)
			continue
		}
		for i := 0; i < 4*lanes*s.Groups; i += 4 {
			word.PutUint32(out[i:], 3*word.Uint32(x[i:])+word.Uint32(slots[s.Buffers[2]][i:])+uint32(s.Params[0]))
		}
	}
}

func noise(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

// randomSteps mixes slots at random, with a copy now and then.
func randomSteps(rng *rand.Rand, n, slots, groups int) []plan.Step {
	steps := make([]plan.Step, n)
	for i := range steps {
		steps[i] = mix(groups, rng.IntN(slots), rng.IntN(slots), rng.IntN(slots), rng.Uint64N(100))
		if rng.IntN(12) == 0 {
			steps[i] = plan.Step{Buffers: steps[i].Buffers[:2]}
		}
	}
	return steps
}
