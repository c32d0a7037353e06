package suites

import (
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/internal/testing/devicetest"
)

// repeated returns the workloads that Measure can run.
func repeated(suite []*harness.Workload) []*harness.Workload {
	return slices.DeleteFunc(suite, func(w *harness.Workload) bool { return w.Rows != nil })
}

// BenchmarkGPU times axle alone. One operation is a workload's calls and the wait for them.
func BenchmarkGPU(b *testing.B) {
	dev := devicetest.Open(b, "auto")
	if !dev.Info().GPU {
		b.Skip("no GPU")
	}
	benchmark(b, dev, GPUSuite(1, ""))
}

func BenchmarkCPU(b *testing.B) { benchmark(b, devicetest.Open(b, "cpu"), CPUSuite(1, "")) }

func benchmark(b *testing.B, dev *axle.Device, suite []*harness.Workload) {
	for _, w := range repeated(suite) {
		b.Run(w.Name, func(b *testing.B) {
			must := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			r, err := harness.Start(b.Context(), dev, w)
			must(err)
			defer func() { must(r.Close()) }()
			must(r.Batch(b.Context(), w.Calls))
			b.SetBytes(int64(w.Bytes) * int64(w.Calls))
			for b.Loop() {
				must(r.Batch(b.Context(), w.Calls))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*w.Calls), "ns/call")
		})
	}
}

// A ratio would mean nothing if equal calls were merged, or if results piled up.
func TestEveryCallRunsAndIsFreed(t *testing.T) {
	dev := devicetest.Open(t, "cpu")
	for _, w := range repeated(GPUSuite(64, "")) {
		dev.ResetStats()
		if _, err := harness.Measure(t.Context(), dev, w, harness.Method{Rounds: 2}, false); err != nil {
			t.Fatalf("%s: %v", w.Name, err)
		}
		const batches = 4 // the check, the warm-up and the rounds
		if s := dev.Stats(); s.Launches < int64(batches*w.Calls) || s.BuffersLive != 0 {
			t.Errorf("%s: %d launches for %d calls, and %d buffers left", w.Name, s.Launches, batches*w.Calls, s.BuffersLive)
		}
	}
}

func BenchmarkXLA(b *testing.B) { benchmark(b, devicetest.Open(b, "xla:cpu"), XLASuite(4, "")) }

func TestWorkloadsThatMeasureThemselves(t *testing.T) {
	c := &harness.Comparison{Device: devicetest.Open(t, "cpu"), Method: harness.Method{Rounds: 2}}
	run, err := c.Run(t.Context(), append(Latencies(), concurrentCalls(true)), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range run.Rows {
		if len(r.Axle.Rounds) != 2 || !(r.Axle.Value > 0) {
			t.Errorf("%+v", r)
		}
	}
	if concurrent := run.Rows[2]; !(concurrent.Peers[0].Ratio > 0) {
		t.Errorf("%+v", concurrent)
	}
}
