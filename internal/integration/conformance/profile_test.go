package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/axle/axle"
)

func TestProfile(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const m, k, n, callers, calls = 24, 40, 56, 3, 4
		x, w := axle.FromSlice(d, slices.Repeat([]float32{1}, m*k), m, k), axle.FromSlice(d, slices.Repeat([]float32{2}, k*n), k, n)
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{in[0].MatMul(in[1]).CumSum(0)} })
		work := func() error {
			got, err := axle.Read[float32](f(x, w)[0])
			if err == nil && got[m*n-1] != 2*k*m {
				t.Errorf("got %v, want %v", got[m*n-1], 2*k*m)
			}
			return err
		}
		must(t, work())
		d.ResetStats()
		start := time.Now()
		p, err := d.Profile(t.Context(), func() error {
			var wg sync.WaitGroup
			errs := make([]error, callers*calls)
			for part := range slices.Chunk(errs, calls) {
				wg.Go(func() {
					for i := range part {
						part[i] = work()
					}
				})
			}
			wg.Wait()
			return errors.Join(errs...)
		})
		wall, launched := time.Since(start), d.Stats().Launches
		for seen := wall; wall == seen; { // up to the next tick, since on Windows all of it can fit between two
			wall = time.Since(start)
		}
		if isXLA(d.String()) {
			if !errors.Is(err, axle.ErrUnsupported) || launched != 0 {
				t.Errorf("%d launches and error %v, want none and ErrUnsupported", launched, err)
			}
			return
		}
		must(t, err)
		must(t, work()) // which must not count

		var total axle.KernelProfile
		for _, kernel := range p.Kernels {
			total.Launches, total.Time = total.Launches+kernel.Launches, total.Time+kernel.Time
		}
		if total.Launches != launched || total.Time <= 0 || total.Time > callers*wall {
			t.Errorf("%d launches in %v, want %d within %v for each caller", total.Launches, total.Time, launched, wall)
		}
		if !slices.ContainsFunc(p.Kernels, func(kernel axle.KernelProfile) bool {
			return strings.Contains(kernel.Name, "24 40]x") && kernel.DType == axle.Float32 && kernel.Flops == callers*calls*2*m*k*n
		}) {
			t.Errorf("no product in %+v", p.Kernels)
		}
		checkTrace(t, p, total)

		if _, err := d.Profile(t.Context(), func() error { return io.EOF }); !errors.Is(err, io.EOF) {
			t.Errorf("got %v, want the function's error", err)
		}
		if _, err := d.Profile(t.Context(), nil); err == nil {
			t.Error("no error for a nil function")
		}
		if _, err := d.Profile(t.Context(), d.Close); !errors.Is(err, axle.ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
	})
}

// checkTrace holds a trace to the Trace Event Format, under which the complete events of a thread may not partly overlap.
func checkTrace(t *testing.T, p *axle.Profile, want axle.KernelProfile) {
	var text bytes.Buffer
	must(t, p.WriteTrace(&text))
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Tid      int
			Ts, Dur  float64
		}
	}
	must(t, json.Unmarshal(text.Bytes(), &trace))
	launches, micros, ends := int64(0), 0.0, map[int]float64{}
	for _, e := range trace.TraceEvents {
		if e.Ph == "X" {
			if e.Name == "" || e.Dur < 0 || e.Ts < ends[e.Tid]-1e-6 {
				t.Errorf("event %+v follows one that ends at %v", e, ends[e.Tid])
			}
			launches, micros, ends[e.Tid] = launches+1, micros+e.Dur, e.Ts+e.Dur
		}
	}
	if launches != want.Launches || math.Abs(micros*1e3-float64(want.Time)) > 1 {
		t.Errorf("the trace has %d launches in %v µs, want %d in %v", launches, micros, want.Launches, want.Time)
	}
}
