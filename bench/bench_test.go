package bench

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/axle/axle"
)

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
	benchmark(b, dev, GPUSuite(1))
}

func BenchmarkCPU(b *testing.B) { benchmark(b, open(b, "cpu"), CPUSuite(1)) }

func benchmark(b *testing.B, dev *axle.Device, suite []*Workload) {
	for _, w := range suite {
		b.Run(w.Name, func(b *testing.B) {
			must := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			r, err := start(b.Context(), dev, w)
			must(err)
			defer func() { must(r.close()) }()
			must(r.batch(b.Context()))
			b.SetBytes(int64(w.Bytes) * int64(w.Calls))
			for b.Loop() {
				must(r.batch(b.Context()))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*w.Calls), "ns/call")
		})
	}
}

// A ratio would mean nothing if equal calls were merged, or if results piled up.
func TestEveryCallRunsAndIsFreed(t *testing.T) {
	dev := open(t, "cpu")
	for _, w := range GPUSuite(64) {
		dev.ResetStats()
		if _, err := Measure(t.Context(), dev, w, Method{Rounds: 2}); err != nil {
			t.Fatalf("%s: %v", w.Name, err)
		}
		const batches = 4 // the check, the warm-up and the rounds
		if s := dev.Stats(); s.Launches < int64(batches*w.Calls) || s.BuffersLive != 0 {
			t.Errorf("%s: %d launches for %d calls, and %d buffers left", w.Name, s.Launches, batches*w.Calls, s.BuffersLive)
		}
	}
}

// skewed is axle with one sample changed.
type skewed struct {
	*axle.Device
	by float64
}

func (skewed) Name() string { return "skewed" }

func (s skewed) Measure(ctx context.Context, w *Workload, m Method) (Result, error) {
	r, err := Measure(ctx, s.Device, w, m)
	if err == nil {
		r.Outputs[0].Samples[7] += s.by
	}
	return r, err
}

func TestDisagreementGivesNoRatio(t *testing.T) {
	dev := open(t, "cpu")
	for _, by := range []float64{0, 0.01, math.NaN()} {
		var table strings.Builder
		err := Compare(t.Context(), &table, dev, []Peer{skewed{dev, by}}, GPUSuite(256)[:1], Method{Rounds: 1})
		if agrees := by == 0; (err == nil) != agrees || strings.Contains(table.String(), "skewed") != agrees {
			t.Errorf("off by %v: error %v, table\n%s", by, err, &table)
		}
	}
}
