package bench

import (
	"strings"
	"testing"

	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/internal/need"
)

func BenchmarkXLA(b *testing.B) { benchmark(b, devicetest.Open(b, "xla:cpu"), XLASuite(4)) }

func TestXLASuiteAgreesWithJAX(t *testing.T) {
	dev := devicetest.Open(t, "xla:cpu")
	jax, err := StartPython(t.Context(), need.Python(t, "jax"), "jax", false)
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	suite := XLASuite(256)
	err = Compare(t.Context(), &table, dev, []Peer{jax}, suite, Method{Rounds: 1})
	if closed := jax.Close(); err != nil || closed != nil || strings.Count(table.String(), jax.Name()) != len(suite) {
		t.Errorf("%v, %v\n%s", err, closed, &table)
	}
}
