package speed

import (
	"strings"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

func TestAWrongResultGivesNoFigure(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, w := range workloads {
		if _, err := w.time(t.Context(), d, smallest, 0, time.Hour); err != nil {
			t.Errorf("%s: %v", w.name, err)
		}
		prepare := w.prepare
		w.prepare = func(x, y *axle.Tensor) (job, error) { return prepare(x.Mul(1.05), y) }
		if _, err := w.time(t.Context(), d, smallest, 0, time.Hour); err == nil || !strings.Contains(err.Error(), "wrong") {
			t.Errorf("%s of other inputs: got %v", w.name, err)
		}
	}
}
