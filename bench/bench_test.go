package bench

import (
	"os"
	"slices"
	"testing"

	"github.com/axle/axle"
)

func TestMain(m *testing.M) {
	ServeIfChild()
	os.Exit(m.Run())
}

// repeated returns the workloads that Measure can run.
func repeated(suite []*Workload) []*Workload {
	return slices.DeleteFunc(suite, func(w *Workload) bool { return w.rows != nil })
}

func open(t testing.TB, spec string) *axle.Device {
	dev, err := axle.Open(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := dev.Close(); err != nil {
			t.Error(err)
		}
	})
	return dev
}

// BenchmarkGPU times axle alone. One operation is a workload's calls and the wait for them.
func BenchmarkGPU(b *testing.B) {
	dev := open(b, "auto")
	if !dev.Info().GPU {
		b.Skip("no GPU")
	}
	benchmark(b, dev, GPUSuite(1, ""))
}

func BenchmarkCPU(b *testing.B) { benchmark(b, open(b, "cpu"), CPUSuite(1, "")) }

func benchmark(b *testing.B, dev *axle.Device, suite []*Workload) {
	for _, w := range repeated(suite) {
		b.Run(w.Name, func(b *testing.B) {
			must := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			r, err := start(b.Context(), dev, w)
			must(err)
			defer func() { must(r.close()) }()
			must(r.batch(b.Context(), w.Calls))
			b.SetBytes(int64(w.Bytes) * int64(w.Calls))
			for b.Loop() {
				must(r.batch(b.Context(), w.Calls))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*w.Calls), "ns/call")
		})
	}
}

// A ratio would mean nothing if equal calls were merged, or if results piled up.
func TestEveryCallRunsAndIsFreed(t *testing.T) {
	dev := open(t, "cpu")
	for _, w := range repeated(GPUSuite(64, "")) {
		dev.ResetStats()
		if _, err := Measure(t.Context(), dev, w, Method{Rounds: 2}, false); err != nil {
			t.Fatalf("%s: %v", w.Name, err)
		}
		const batches = 4 // the check, the warm-up and the rounds
		if s := dev.Stats(); s.Launches < int64(batches*w.Calls) || s.BuffersLive != 0 {
			t.Errorf("%s: %d launches for %d calls, and %d buffers left", w.Name, s.Launches, batches*w.Calls, s.BuffersLive)
		}
	}
}
