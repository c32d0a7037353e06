package bench

import (
	"context"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/internal/nuts"
)

// SamplerSuite returns the posteriors that suit a device. The peer has the metric that axle chose.
func SamplerSuite(dev *axle.Device, config nuts.Config) (suite []*Workload, err error) {
	jobs, err := config.Jobs(dev)
	for i, j := range jobs {
		w, peer := &Workload{Name: "NUTS on " + j.Name}, "NumPyro"
		if nuts.OnCPU(dev) {
			peer = "CmdStan"
			w.aim(Goal{Name: "NUTS", Ratio: 3, Mean: true})
		} else if i == 0 {
			w.aim(Goal{Name: "NUTS", Ratio: 100})
		}
		w.rows = func(ctx context.Context, c *Comparison) ([]Row, error) {
			ours, err := config.Axle(ctx, dev, j)
			if err != nil {
				return nil, err
			}
			r := Row{Name: w.Name, Unit: "ESS/s", Axle: Figure{Library: "axle", Costs: []float64{1 / ours.Rate()}}}
			ctx, cancel := c.limited(ctx)
			defer cancel()
			if theirs, err := config.Peer(ctx, dev, j, ours.Metric, ours); err != nil {
				r.Failures = []string{peer + ": " + err.Error()}
			} else {
				r.addPeer(Figure{Library: peer, Costs: []float64{1 / theirs.Rate()}})
			}
			r.score(w.Goals...)
			return []Row{r}, nil
		}
		suite = append(suite, w)
	}
	return section("Sampling", suite...), err
}
