package bench

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/axle/axle"
)

// skewed is axle with one sample changed, and with a time of its own.
type skewed struct {
	*axle.Device
	name        string
	by, seconds float64
	err         error
}

func (s skewed) Name() string { return s.name }

func (s skewed) Measure(ctx context.Context, w *Workload, m Method) ([]Result, error) {
	r, err := Measure(ctx, s.Device, w, m, false)
	if err == nil {
		r.Outputs[0].Samples[7] += s.by
		r.Seconds = []float64{s.seconds}
	}
	return []Result{r}, errors.Join(err, s.err)
}

func TestDisagreementGivesNoRatio(t *testing.T) {
	dev := open(t, "cpu")
	for _, by := range []float64{0, 0.01, math.NaN()} {
		var table strings.Builder
		c := &Comparison{Device: dev, Peers: []Peer{skewed{dev, "skewed", by, 1, nil}}, Method: Method{Rounds: 1}}
		_, err := c.Run(t.Context(), &table, CPUSuite(256, "")[:1])
		agrees := by == 0
		if (err == nil) != agrees || strings.Contains(table.String(), "×**") != agrees || strings.Contains(table.String(), "disagrees") == agrees {
			t.Errorf("off by %v: error %v, table\n%s", by, err, &table)
		}
	}
}

func TestRatioIsToTheFastestPeerThatWorks(t *testing.T) {
	dev := open(t, "cpu")
	c := &Comparison{Device: dev, Method: Method{Round: 0.01, Rounds: 1}, Turns: 2, Kernels: true, Peers: []Peer{
		skewed{dev, "slow", 0, 100, nil}, skewed{dev, "broken", 0, 1e-15, io.EOF}, skewed{dev, "quick", 0, 1e-12, nil},
	}}
	var table strings.Builder
	report, err := c.Run(t.Context(), &table, CPUSuite(256, "")[:2])
	if err == nil || len(report.Rows) != 2 {
		t.Fatalf("error %v with %d rows", err, len(report.Rows))
	}
	add := report.Rows[1]
	if len(add.Axle.Costs) != len(add.Peers[0].Costs) || len(add.Peers) != 2 || len(add.Failures) != 1 {
		t.Errorf("axle and the quick peer should have the same turns, and the broken one no second: %+v", add)
	}
	if s := add.Scores[0]; s.Peer != "quick" || s.Met || s.Ratio != 1e-12/add.Axle.best() {
		t.Errorf("score %+v", s)
	}
	// An add moves three matrices, and the copy moved two in the quick peer's time.
	if want := 1.5e-12 / add.Axle.best(); !(math.Abs(add.Share/want-1) <= 1e-9) {
		t.Errorf("share %v, want %v", add.Share, want)
	}
	if len(add.Kernels) != 1 || add.Kernels[0].Bandwidth <= 0 {
		t.Errorf("kernels %+v", add.Kernels)
	}
	for _, want := range []string{"broken **failed**", "1.2×: **missed**", "a library is lacking in 1"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("no %q in\n%s", want, &table)
		}
	}
}

func TestSummary(t *testing.T) {
	goals := map[Goal]string{
		{Ratio: 1.5}:                   "2.00× 1.00× 4.00× fast 1.5× **missed** in 1 of 2",
		{Ratio: 1.5, Mean: true}:       "2.00× 1.00× 4.00× fast 1.5× met",
		{Ratio: 2.5, Mean: true}:       "2.00× 1.00× 4.00× fast 2.5× **missed**",
		{Ratio: 1.5, OrShare: 0.95}:    "2.00× 1.00× 4.00× fast 1.5× met",
		{Ratio: 2, Against: "eager"}:   "8.00× 4.00× 16.0× eager 2× met",
		{Ratio: 1 / 1.2, Memory: true}: "0.50× 0.50× 0.50× fast 0.83× **missed** in 2 of 2",
		{Ratio: 1, Against: "absent"}:  "1× not measured",
	}
	for goal, want := range goals {
		rows := []Row{{Axle: Figure{"axle", []float64{5, 4}, 200}, Share: 0.96}, {Axle: Figure{"axle", []float64{1}, 200}}}
		for i := range rows {
			rows[i].addPeer(Figure{"eager", []float64{16}, 900})
			rows[i].addPeer(Figure{"fast, in some way", []float64{4, 99}, 100})
			rows[i].score(goal)
		}
		if got := strings.TrimSpace(strings.Join(summarise(goal, rows), " ")); got != want {
			t.Errorf("%+v: got %q, want %q", goal, got, want)
		}
	}
}

func TestCrowd(t *testing.T) {
	c := &Comparison{Device: open(t, "cpu"), Method: Method{Rounds: 2}}
	report, err := c.Run(t.Context(), io.Discard, []*Workload{crowd(true, 1)})
	if err != nil || len(report.Rows[0].Axle.Costs) != 2 || !(report.Rows[0].Scores[0].Ratio > 0) {
		t.Errorf("%+v, %v", report, err)
	}
}
