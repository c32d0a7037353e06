package device

import (
	"log/slog"
	"testing"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/file/diskcache"
)

// FuzzTuning puts any bytes where a tuning result is kept, under a right checksum. The choice must still be a
// candidate.
func FuzzTuning(f *testing.F) {
	for _, stored := range []string{"", "\x00", "\x02", "\x03", "\xff", "\x01\x01"} {
		f.Add([]byte(stored))
	}
	candidates := []plan.Step{adding(1, 0, 1), adding(2, 0, 1), adding(3, 0, 1)}
	cfg := Config{CacheDir: f.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	f.Fuzz(func(t *testing.T, stored []byte) {
		d := newRig(t, cfg).Planned.(*planned)
		d.info.GPU = true
		diskcache.Open(cfg.CacheDir, d.info.Name, d.info.Driver).Put(tuningName(candidates), stored)
		if choice := d.planOptions(cfg).Tuner(candidates, []int{64, 64}); choice < 0 || choice >= len(candidates) {
			t.Errorf("chose %d", choice)
		}
	})
}
