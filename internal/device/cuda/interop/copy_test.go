package interop

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/device/cpu/portable"
	"github.com/axle/axle/internal/device/cuda/cudatest"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/testing/expect"
)

func TestTheCopyKernelsAssemble(t *testing.T) {
	for _, shape := range []copyShape{{axes: 1, wordBytes: 1}, {axes: 2, wordBytes: 2}, {axes: 3, wordBytes: 4}, {axes: 8, wordBytes: 8}} {
		cudatest.Assemble(t, expect.Must(ptx.Emit(shape.kernel(), ptx.Hopper)), "-arch=sm_90")
	}
}

// Addresses here are places in two slices, which the interpreter keeps the kernel within.
func TestStridedCopiesEqualPlainLoops(t *testing.T) {
	const room, middle = 1 << 16, 1 << 15
	rng, words := rand.New(rand.NewPCG(3, 4)), map[int]bool{}
	src := make([]byte, room)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for range 60 {
		unit := 1 << rng.IntN(5)
		width, to, from := unit*(1+rng.IntN(3)), middle+unit*rng.IntN(3), middle+unit*rng.IntN(3)
		outer := Axis{N: 1 + rng.IntN(20), To: width * (1 - 2*rng.IntN(2)), From: unit * (rng.IntN(41) - 20)}
		inner := Axis{N: 1 + rng.IntN(20), To: outer.N * width * (1 - 2*rng.IntN(2)), From: unit * (rng.IntN(41) - 20)}
		got, want := make([]byte, room), make([]byte, room)
		for i := range outer.N {
			for j := range inner.N {
				copy(want[to+i*outer.To+j*inner.To:][:width], src[from+i*outer.From+j*inner.From:])
			}
		}
		c := planCopy(uintptr(to), uintptr(from), width, []Axis{inner, outer})
		program := expect.Must(portable.Compile(c.shape.kernel(), &hardware.Target{GPU: true, MaxLanes: 1024, Subgroup: 32}))
		expect.OK(t, program.Run(0, c.groups, [][]byte{got[c.arrays[0]:], src[c.arrays[1]:]}, c.params))
		if words[c.shape.wordBytes] = true; !bytes.Equal(got, want) || (c.arrays[0]|c.arrays[1])%2 != 0 {
			t.Errorf("%d bytes from %d to %d along %v and %v: wrong, with %+v", width, from, to, inner, outer, c)
		}
	}
	expect.Same(t, len(words), len(wordTypes))
}
