package pjrt_test

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/device/pjrt"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/xla"
)

// caller makes buffers through a device's handles, as code outside axle would.
type caller struct {
	pjrt.Caller
	releases atomic.Int32
}

func newCaller(d *axle.Device) *caller {
	h := expect.Must(xla.HandlesOf(d))
	return &caller{Caller: pjrt.NewCaller(h.API, h.Client, h.Device)}
}

func (c *caller) wrap(d *axle.Device, buffer uintptr) *axle.Tensor {
	return xla.Wrap(d, buffer, func() {
		c.Destroy(buffer)
		c.releases.Add(1)
	})
}

const f32, complex64 = 11, 14

func TestWrappedBuffersStayTheCallers(t *testing.T) {
	spec := "xla:cpu"
	if given := os.Getenv("AXLE_DEVICE"); strings.HasPrefix(given, "xla:") {
		spec = given
	}
	d := devicetest.Open(t, spec)
	c, values := newCaller(d), make([]float32, 1<<15)
	values[1] = 7
	buffer := c.Upload(f32, values, 128, 256)
	for range 2 { // a donation would have spent it
		x := xla.Wrap(d, buffer, nil)
		expect.Same(t, []any{x.DType(), x.Shape()}, []any{axle.Float32, []int{128, 256}})
		y := x.Add(1)
		x.Close()
		expect.Same(t, devicetest.Read[float32](t, y)[:3], []float32{1, 8, 1})
	}
	scalar := c.wrap(d, c.Upload(f32, []float32{3}))
	expect.Same(t, devicetest.Read[float32](t, scalar), []float32{3})
	scalar.Close()
	expect.Same(t, c.releases.Load(), 1)

	unclosed := c.wrap(d, buffer)
	expect.Same(t, devicetest.Read[float32](t, unclosed), values)
	expect.Same(t, d.Stats().Uploads, 0)
	expect.OK(t, errors.Join(d.Close(), unclosed.Close()))
	expect.Same(t, c.releases.Load(), 2)
}

func TestBuffersThatCannotBeWrapped(t *testing.T) {
	d, other := devicetest.Open(t, "xla:cpu"), devicetest.Open(t, "xla:cpu", axle.WithPluginOptions(map[string]any{"cpu_device_count": 2}))
	c, pair := newCaller(d), []float32{1, 2}
	deleted := c.Upload(f32, pair, 2)
	c.Delete(deleted)
	devicetest.Refused(t, c.wrap(d, deleted), axle.ErrClosed, "deleted or donated", "wrap_test.go")
	devicetest.Refused(t, c.wrap(d, c.Upload(complex64, pair, 1)), axle.ErrDType, "PJRT_Buffer_Type 14")
	devicetest.Refused(t, c.wrap(other, c.Upload(f32, pair, 2)), axle.ErrUnsupported, "another client")
	devicetest.Refused(t, c.wrap(devicetest.Open(t, "cpu"), c.Upload(f32, pair, 2)), axle.ErrUnsupported, "not an XLA device")
	devicetest.Refused(t, c.wrap(nil, c.Upload(f32, pair, 2)), nil, "device is nil")
	devicetest.Refused(t, xla.Wrap(d, 0, nil), nil, "buffer is nil")
	expect.Same(t, []int64{int64(c.releases.Load()), d.Stats().BuffersLive}, []int64{5, 0})
	expect.OK(t, d.Close())
	expect.Error(t, expect.Failure(xla.HandlesOf(d)), axle.ErrClosed)
}

// wrapCalls are the entries that only Wrap reaches.
var wrapCalls = []string{
	"PJRT_Buffer_ElementType", "PJRT_Buffer_Dimensions", "PJRT_Buffer_DynamicDimensionIndices", "PJRT_Buffer_Device",
	"PJRT_Buffer_Memory", "PJRT_Buffer_IsDeleted", "PJRT_Buffer_GetMemoryLayout",
}

func TestEachCallOfWrapFails(t *testing.T) {
	d, failing := devicetest.Open(t, "xla:cpu"), ""
	c := newCaller(d)
	saboteur := pjrt.Sabotage(t, "cpu", false, func(name string) bool { return name == failing })
	for i, name := range append(wrapCalls, "PJRT_Device_DefaultMemory") {
		failing = name
		devicetest.Refused(t, c.wrap(d, c.Upload(f32, []float32{1}, 1)), nil, name)
		expect.Same(t, []int64{int64(c.releases.Load()), d.Stats().BuffersLive}, []int64{int64(i + 1), 0})
	}
	expect.OK(t, saboteur.Leaks())
}
