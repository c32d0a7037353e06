package bench

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/axle/axle"
)

// Compare measures each workload in axle and in every peer that has it, and writes a Markdown table
// with the ratio to the fastest. It goes on after a workload fails or disagrees, and returns those errors.
func Compare(ctx context.Context, out io.Writer, dev *axle.Device, peers []Peer, suite []*Workload, m Method) error {
	info := dev.Info()
	_, err := fmt.Fprintf(out, "%s, %s\n\n| work | axle | rate | fastest peer | its time | ratio | goal |\n|---|--:|--:|---|--:|--:|--:|\n",
		info.Name, info.Driver)
	for _, w := range suite {
		line, failure := row(ctx, dev, peers, w, m)
		if failure == nil {
			_, failure = fmt.Fprintln(out, line)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", w.Name, failure))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

func row(ctx context.Context, dev *axle.Device, peers []Peer, w *Workload, m Method) (string, error) {
	ours, err := Measure(ctx, dev, w, m)
	if err != nil {
		return "", err
	}
	against, fastest := " | | ", 0.0
	for _, p := range peers {
		theirs, err := p.Measure(ctx, w, m)
		if errors.Is(err, errors.ErrUnsupported) {
			continue
		} else if err != nil {
			return "", err
		}
		if err := ours.Agree(theirs, w.Tolerance); err != nil {
			return "", fmt.Errorf("axle and %s disagree: %w", p.Name(), err)
		}
		if fastest == 0 || theirs.Best() < fastest {
			fastest = theirs.Best()
			against = fmt.Sprintf("%s | %v | %.2f×", p.Name(), theirs, fastest/ours.Best())
		}
	}
	rate, goal := "", ""
	if w.Flops > 0 {
		rate = scaled(w.Flops/ours.Best(), "FLOP/s")
	} else if w.Bytes > 0 {
		rate = scaled(w.Bytes/ours.Best(), "B/s")
	}
	if w.Goal > 0 {
		goal = fmt.Sprintf("%g×", w.Goal)
	}
	return fmt.Sprintf("| %s | %v | %s | %s | %s |", w.Name, ours, rate, against, goal), nil
}

// String gives the best time and the spread.
func (r Result) String() string {
	return fmt.Sprintf("%s +%.0f%%", scaled(r.Best(), "s"), 100*r.Spread())
}

// scaled prints three digits of x, with a metric prefix.
func scaled(x float64, unit string) string {
	prefixes := []string{"n", "µ", "m", "", "k", "M", "G", "T"}
	for x *= 1e9; x >= 999.5 && len(prefixes) > 1; x /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.3g %s%s", x, prefixes[0], unit)
}
