package conformance

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/axle/axle"
)

// patience bounds a wait for something that should happen at once. It only turns a hang into a failure.
const patience = 2 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read[T axle.Element](t *testing.T, x *axle.Tensor) []T {
	t.Helper()
	got, err := axle.Read[T](x)
	must(t, err)
	return got
}

// expect checks a tensor's elements exactly. It may be called from any goroutine.
func expect[T interface {
	axle.Element
	comparable
}](t *testing.T, x *axle.Tensor, want ...T) {
	t.Helper()
	got, err := axle.Read[T](x)
	switch {
	case err != nil:
		t.Error(err)
	case slices.Equal(got, want):
	case len(got) != len(want) || len(got) <= 16:
		t.Errorf("got %v of %d elements, want %v of %d", got[:min(len(got), 16)], len(got), want[:min(len(want), 16)], len(want))
	default:
		i := 0
		for got[i] == want[i] {
			i++
		}
		t.Errorf("element %d of %d is %v, want %v", i, len(got), got[i], want[i])
	}
}

// expectError checks an error's kind, and that its message has each of the words.
func expectError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got error %v, want one that is %q", err, kind)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

// readError is the error of reading x, whatever its dtype.
func readError(t *testing.T, x *axle.Tensor) error {
	_, err := axle.Fetch(t.Context(), x)
	return err
}

// expectLive checks the number of live buffers, with no help from the garbage collector.
func expectLive(t *testing.T, d *axle.Device, want int64) {
	t.Helper()
	if s := d.Stats(); s.BuffersLive != want || want == 0 && s.BytesLive != 0 {
		t.Errorf("%d buffers of %d bytes are live, want %d buffers", s.BuffersLive, s.BytesLive, want)
	}
}

// collectUntil runs the garbage collector until at most the given number of buffers are live.
func collectUntil(t *testing.T, d *axle.Device, live int64) {
	t.Helper()
	for start := time.Now(); d.Stats().BuffersLive > live; time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience/8 {
			t.Fatalf("%d buffers stay live, want %d", d.Stats().BuffersLive, live)
		}
		runtime.GC()
	}
}

func closeAll(t *testing.T, ts ...*axle.Tensor) {
	t.Helper()
	for _, x := range ts {
		if err := x.Close(); err != nil {
			t.Error(err)
		}
	}
}

func tabulate[T any](n int, at func(i int) T) []T {
	out := make([]T, n)
	for i := range out {
		out[i] = at(i)
	}
	return out
}

func floats(d *axle.Device, values ...float32) *axle.Tensor { return axle.FromSlice(d, values) }

// ramp holds i%7 at each position i, in device memory.
func ramp(t *testing.T, d *axle.Device, shape ...int) *axle.Tensor {
	t.Helper()
	x := axle.FromSlice(d, tabulate(product(shape), func(i int) float32 { return float32(i % 7) }), shape...)
	must(t, axle.Eval(t.Context(), x))
	return x
}

func product(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// list is the results of an axle.Func.
func list(ts ...*axle.Tensor) []*axle.Tensor { return ts }

type tensors = []*axle.Tensor

// expectNear compares tensors of any dtype to within the rounding of float64.
func expectNear(t *testing.T, what string, got, want tensors) {
	t.Helper()
	all := slices.Concat(got, want)
	for i, x := range all {
		all[i] = x.Cast(axle.Float64)
	}
	must(t, axle.Eval(t.Context(), all[:len(got)]...))
	for i := range got {
		if !slices.Equal(got[i].Shape(), want[i].Shape()) {
			t.Fatalf("%s: result %d has shape %v, want %v", what, i, got[i].Shape(), want[i].Shape())
		}
		g, w := read[float64](t, all[i]), read[float64](t, all[len(got)+i])
		for j := range g {
			if !(math.Abs(g[j]-w[j]) <= 1e-10*max(1, math.Abs(w[j]))) {
				t.Fatalf("%s: element %d of result %d is %v, want %v", what, j, i, g[j], w[j])
			}
		}
	}
}
