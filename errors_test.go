package axle_test

import (
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

func TestTransformsErrorsNameTheCaller(t *testing.T) {
	x := axle.Full(devicetest.Open(t, "cpu"), axle.Float32, 1)
	same := func(in ...*axle.Tensor) []*axle.Tensor { return in }
	expect.Error(t, axle.Map(same)(x)[0].Err(), axle.ErrShape, "Map at errors_test.go:")
	final, _ := axle.Scan(-3, func(carry []*axle.Tensor) (next, out []*axle.Tensor) { return carry, nil }, x)
	expect.Error(t, final[0].Err(), axle.ErrShape, "Scan at errors_test.go:", "is -3")
}
