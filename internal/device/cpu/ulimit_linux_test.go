package cpu_test

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/memcap"
)

const piece = 1 << 20 // elements, so 4 MiB

// fillUp holds tensors until the device says that it is full.
func fillUp(t *testing.T, d *axle.Device) (held []*axle.Tensor) {
	for {
		x := axle.Arange(d, axle.Float32, piece).Add(len(held))
		if err := axle.Eval(t.Context(), x); err != nil {
			expect.Error(t, err, axle.ErrOutOfMemory)
			t.Logf("%d MiB of %d: %v", len(held)*4, d.Info().Memory>>20, err)
			return held
		}
		held = append(held, x)
	}
}

// untilRefused repeats something that takes memory, and returns how often it worked.
func untilRefused(t *testing.T, try func(i int) error) (count int) {
	for ; ; count++ {
		if err := try(count); errors.Is(err, axle.ErrOutOfMemory) {
			return count
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

// Each of these would end the process, if the device left the Go runtime no room.
var nearTheLimit = map[string]func(t *testing.T, d *axle.Device){
	"reads": func(t *testing.T, d *axle.Device) {
		held := fillUp(t, d)
		if bytes := int64(len(held)) * 4 * piece; bytes < d.Info().Memory/2 || bytes < 64<<20 {
			t.Fatalf("only %d bytes fit", bytes)
		}
		var kept [][]float32
		reads := untilRefused(t, func(i int) error {
			values, err := axle.Read[float32](held[i%len(held)])
			if err == nil && values[7] != float32(7+i%len(held)) {
				t.Fatalf("read %d gives %v", i, values[7])
			}
			kept = append(kept, values)
			return err
		})
		if reads < 20 {
			t.Errorf("there was room to read only %d tensors", reads)
		}
		axle.Close(held...)
		expect.Same(t, devicetest.Floats(t, axle.Arange(d, axle.Int32, 3).Sum()), []float64{3})
		runtime.KeepAlive(kept)
	},
	"one large read": func(t *testing.T, d *axle.Device) {
		x := axle.Full(d, axle.Uint8, 7, int(d.Info().Memory/8*7))
		expect.OK(t, axle.Eval(t.Context(), x))
		expect.Error(t, expect.Failure(axle.Read[uint8](x)), axle.ErrOutOfMemory, "Read", "ulimit")
		expect.Error(t, expect.Failure(axle.Fetch(t.Context(), x)), axle.ErrOutOfMemory, "Fetch", "ulimit")
		expect.Error(t, axle.Eval(t.Context(), x.To(devicetest.Open(t, "cpu:portable"))), axle.ErrOutOfMemory)
		expect.Same(t, devicetest.Read[uint8](t, x.Slice(0, 0, 2)), []uint8{7, 7})
	},
	"uploads that are never read": func(t *testing.T, d *axle.Device) {
		values := make([]float32, piece)
		var held []*axle.Tensor
		untilRefused(t, func(i int) error {
			held = append(held, axle.FromSlice(d, values))
			return held[i].Err()
		})
	},
	"two devices": func(t *testing.T, d *axle.Device) {
		other := devicetest.Open(t, "cpu")
		held := append(fillUp(t, d), fillUp(t, other)...)
		runtime.KeepAlive(make([]byte, 64<<20))
		runtime.KeepAlive(held)
	},
	"a Go heap that grew after the device opened": func(t *testing.T, d *axle.Device) {
		ballast := make([]byte, d.Info().Memory/2)
		held := fillUp(t, d)
		runtime.KeepAlive(make([]byte, 64<<20))
		runtime.KeepAlive(held)
		runtime.KeepAlive(ballast)
	},
}

func TestUlimits(t *testing.T) {
	t.Setenv("GOMAXPROCS", "2") // the room that is kept for threads depends on it
	for _, flag := range []string{"-v", "-d"} {
		for name, test := range nearTheLimit {
			t.Run(fmt.Sprint(flag, " ", name), func(t *testing.T) {
				if memcap.EnterWithRoom(t, flag, 1<<30) {
					test(t, devicetest.Open(t, "cpu"))
				}
			})
		}
	}
}
