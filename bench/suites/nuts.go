package suites

import (
	"context"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/internal/nuts"
	"github.com/axle/axle/bench/results"
)

// SamplerSuite returns the posteriors that suit a device. The peer, if there is to be one, has the metric that axle chose.
func SamplerSuite(dev *axle.Device, config nuts.Config, withPeer bool) (suite []*harness.Workload, err error) {
	jobs, err := config.Jobs(dev)
	for _, j := range jobs {
		w, peer := &harness.Workload{Name: j.Row()}, "NumPyro"
		if nuts.OnCPU(dev) {
			peer = "CmdStan"
		}
		w.Rows = func(ctx context.Context, c *harness.Comparison) ([]results.Row, error) {
			ours, err := config.Axle(ctx, dev, j)
			if err != nil {
				return nil, err
			}
			r := results.Row{Name: w.Name, Unit: "ESS/s", Axle: results.Figure{Rounds: []float64{1 / ours.Rate()}}}
			if !withPeer {
				return []results.Row{r}, nil
			}
			ctx, cancel := c.Limited(ctx)
			defer cancel()
			if theirs, err := config.Peer(ctx, dev, j, ours.Metric, ours); err != nil {
				r.Failures = []string{peer + ": " + err.Error()}
			} else {
				r.AddPeer(results.Figure{Library: peer, Rounds: []float64{1 / theirs.Rate()}})
			}
			return []results.Row{r}, nil
		}
		suite = append(suite, w)
	}
	return section("Sampling", suite...), err
}
