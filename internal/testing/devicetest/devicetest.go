// Package devicetest opens devices for the tests of the packages above axle.
package devicetest

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

// Open returns a device of the test's own, which closes when the test ends.
// If its runtime is not installed, the test ends as by need.Missing.
func Open(t testing.TB, spec string, opts ...axle.Option) *axle.Device {
	t.Helper()
	d, err := axle.Open(spec, opts...)
	if errors.Is(err, axle.ErrUnavailable) {
		runtime, _, _ := strings.Cut(spec, ":")
		need.Missing(t, runtime, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

// Each runs f as a subtest on a device of every kind, or on those in the comma-separated $AXLE_TEST_DEVICES.
func Each(t *testing.T, f func(t *testing.T, d *axle.Device)) {
	for spec := range strings.SplitSeq(cmp.Or(os.Getenv("AXLE_TEST_DEVICES"), "cpu,cpu:portable,vulkan,xla:cpu"), ",") {
		t.Run(spec, func(t *testing.T) { f(t, Open(t, spec)) })
	}
}

// Read returns a tensor's elements, or ends the test.
func Read[T axle.Element](t testing.TB, x *axle.Tensor) []T {
	t.Helper()
	values, err := axle.Read[T](x)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

// Floats returns the elements of a tensor of any dtype as float64, or ends the test.
func Floats(t testing.TB, x *axle.Tensor) []float64 {
	t.Helper()
	wide := x.Cast(axle.Float64)
	defer wide.Close()
	return Read[float64](t, wide)
}

// Refused checks that a tensor carries an error of the given kind, if not nil, whose text has all the words.
func Refused(t testing.TB, x *axle.Tensor, kind error, words ...string) {
	t.Helper()
	expect.Error(t, x.Err(), kind, words...)
}

// BuffersLive counts a device's buffers after a read, since the flags of index checks are kept until there is one.
func BuffersLive(t testing.TB, d *axle.Device) int64 {
	t.Helper()
	x := axle.FromSlice(d, []int8{0})
	Read[int8](t, x)
	x.Close()
	return d.Stats().BuffersLive
}
