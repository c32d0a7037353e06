package bench

import (
	"testing"

	"github.com/axle/axle/internal/testing/devicetest"
)

func BenchmarkXLA(b *testing.B) { benchmark(b, devicetest.Open(b, "xla:cpu"), XLASuite(4, "")) }

func TestXLASuiteAgreesWithJAX(t *testing.T) {
	t.Parallel()
	agree(t, devicetest.Open(t, "xla:cpu"), XLASuite(256, ""), startPython(t, "jax", "jax"), nil)
}
