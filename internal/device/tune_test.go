package device

import (
	"log/slog"
	"testing"

	"github.com/axle/axle/internal/compile/plan"
)

func TestTunerTimesOnceAndRemembers(t *testing.T) {
	const slow = 1 << 18 // groups, against one
	candidates := []plan.Step{adding(1, 0, 1), adding(2, 0, 1), adding(3, 0, 1)}
	candidates[0].Groups, candidates[2].Groups = slow, slow
	folder := t.TempDir()
	for _, c := range []struct {
		name  string
		cfg   Config
		want  int
		timed bool
	}{
		{name: "no room", cfg: Config{CacheDir: folder, MemoryLimit: slow + slow/2}, want: 0, timed: false},
		{name: "first time", cfg: Config{CacheDir: folder}, want: 1, timed: true},
		{name: "from disk", cfg: Config{CacheDir: folder}, want: 1, timed: false},
		{name: "no disk", cfg: Config{}, want: 1, timed: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.cfg.Logger = slog.New(slog.DiscardHandler)
			r := newRig(t, c.cfg)
			d := r.Planned.(*planned)
			d.info.GPU = true
			tune := d.planOptions(c.cfg).Tuner
			for _, timed := range []bool{c.timed, false} {
				got := tune(candidates, []int{slow, slow})
				if runs, live := r.ledger.runs.Swap(0), r.Stats(false).BuffersLive; got != c.want || (runs > 0) != timed || live != 0 {
					t.Errorf("chose %d after %d runs and kept %d buffers; want %d, timed: %v", got, runs, live, c.want, timed)
				}
			}
		})
	}
}
