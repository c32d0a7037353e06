package random

import (
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

func TestPositionsDoNotRepeatPast32Bits(t *testing.T) {
	d := devicetest.Open(t, "cpu", axle.WithMemoryLimit(1<<20))
	counter := begin("test", Key(d, 1)).positions([]int{1<<32 + 1})
	last := func(x *axle.Tensor) *axle.Tensor { return x.Slice(0, 1<<32-1, 1<<32+1) }
	got := devicetest.Read[uint32](t, axle.Concat(0, last(counter.hi), last(counter.lo)))
	if want := []uint32{0, 1, 1<<32 - 1, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
