package lazy

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axle/axle/internal/cpu"
	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/graph"
)

// counting is a real device that counts the programs that it has compiled.
type counting struct {
	driver.Device
	compiled atomic.Int64
}

func (c *counting) Compile(g *graph.Graph) (driver.Program, error) {
	c.compiled.Add(1)
	return c.Device.Compile(g)
}

func open(t *testing.T) (*Device, *counting) {
	t.Helper()
	drv, err := cpu.Open(false, driver.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	c := &counting{Device: drv}
	d := NewDevice(c)
	t.Cleanup(func() { _ = d.Close() })
	return d, c
}

func compute(t *testing.T, d *Device, n *graph.Node) error {
	out := []*Handle{new(Handle)}
	defer d.Drop(out[0])
	if err := d.Build(nil, out, func([]*graph.Node) ([]*graph.Node, error) { return []*graph.Node{n}, nil }); err != nil {
		return err
	}
	return d.Wait(t.Context(), out)
}

func TestCacheOfProgramsIsBounded(t *testing.T) {
	d, c := open(t)
	compiles := func(length int) bool {
		before := c.compiled.Load()
		if err := compute(t, d, graph.Range(dtype.Int32, length)); err != nil {
			t.Fatal(err)
		}
		return c.compiled.Load() > before
	}
	const often, once = 2, 3
	compiles(often)
	for i := range mostPrograms {
		if !compiles(once+i) || compiles(often) {
			t.Fatalf("after %d programs, a new one was not compiled, or the one in use was", i)
		}
	}
	if compiles(once+1) || !compiles(once) {
		t.Error("the oldest program, and no other, should have been dropped")
	}
}

func TestABugInLoweringCostsOneResult(t *testing.T) {
	d, _ := open(t)
	malformed := &graph.Node{Op: graph.Neg, DType: dtype.Int32}
	if err := compute(t, d, malformed); err == nil || !strings.Contains(err.Error(), "internal error") {
		t.Errorf("got %v", err)
	}
	if err := compute(t, d, graph.Range(dtype.Int32, 2)); err != nil {
		t.Error(err)
	}
}
