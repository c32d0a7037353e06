package axle_test

import (
	"math"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

func TestIndex(t *testing.T) {
	x := axle.Arange(devicetest.Open(t, "cpu"), axle.Int32, 6).Reshape(2, 3)
	for want, got := range map[string]*axle.Tensor{
		"int32[3] [3 4 5]": x.Index(0, 1), "int32[2] [2 5]": x.Index(-1, -1), "int32[2] [0 3]": x.Index(1, -3), "int32[] 1": x.Index(0, 0).Index(0, 1),
	} {
		if got.String() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	for _, i := range []int{3, -4, math.MaxInt, math.MinInt} {
		devicetest.Refused(t, x.Index(1, i), axle.ErrIndex, "size 3")
	}
	devicetest.Refused(t, x.Slice(0, 0, 0).Index(0, 0), axle.ErrIndex, "size 0")
	devicetest.Refused(t, x.Index(2, 0), axle.ErrShape)
}
