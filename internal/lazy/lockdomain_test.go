package lazy

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

func add(in []*graph.Node) ([]*graph.Node, error) {
	return []*graph.Node{in[0].Apply(graph.Add, in[1])}, nil
}

func byteOn(t *testing.T, d *Device, value byte) *Handle {
	h := new(Handle)
	expect.OK(t, d.Upload(h, dtype.Uint8, []int{1}, []byte{value}))
	return h
}

func expectByte(t *testing.T, d *Device, h *Handle, want byte) {
	got := []byte{0}
	err := d.Read(t.Context(), []*Handle{h}, func(int) (int, []byte) { return 0, got })
	if err != nil || got[0] != want {
		t.Errorf("got %d and error %v, want %d", got[0], err, want)
	}
}

// Goroutines unite the same lock domains in opposite orders, while others evaluate in them.
func TestLockDomainsUniteUnderLoad(t *testing.T) {
	d, c := open(t)
	for round := range 30 {
		sources := make([]*Handle, 16)
		for i := range sources {
			sources[i] = byteOn(t, d, byte(i))
		}
		var wg sync.WaitGroup
		for g := range 8 {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(uint64(round), uint64(g)))
				for range 6 {
					i, j, sum := rng.IntN(len(sources)), rng.IntN(len(sources)), new(Handle)
					if err := d.Build([]*Handle{sources[i], sources[j]}, []*Handle{sum}, add); err != nil {
						t.Error(err)
					}
					expectByte(t, d, sum, byte(i+j))
					d.Drop(sum)
				}
			})
		}
		wg.Wait()
		for _, h := range sources {
			d.Drop(h)
		}
	}
	if live := c.Stats(false).BuffersLive; live != 0 {
		t.Errorf("%d buffers are left", live)
	}
}

func TestCallsOfOneFunctionShareNoLock(t *testing.T) {
	d, c := open(t)
	weight, param, sum := byteOn(t, d, 10), new(Handle), new(Handle)
	trace := d.Begin([]*Handle{param}, []*graph.Node{{DType: dtype.Uint8, Shape: []int{1}}}, false)
	expect.OK(t, d.Build([]*Handle{param, weight}, []*Handle{sum}, add))
	f, err := trace.Function([]*Handle{sum})
	expect.OK(t, err)
	trace.End()
	d.Drop(weight)

	var results [3]*Handle
	for i := range results {
		x := byteOn(t, d, byte(i))
		results[i] = new(Handle)
		expect.OK(t, f.Call([]*Handle{x}, results[i:i+1]))
		d.Drop(x)
	}
	if a, b := results[1].domain.root(), results[2].domain.root(); a == b || a == f.domain.root() {
		t.Error("later calls share a lock domain")
	}

	// The pending calls outlast the function, but no new one can begin.
	f.Close()
	if err := f.Call(results[:1], []*Handle{new(Handle)}); !errors.Is(err, ErrGone) {
		t.Errorf("got %v, want ErrGone", err)
	}
	for i, h := range results {
		expectByte(t, d, h, byte(10+i))
		d.Drop(h)
	}
	if live := c.Stats(false).BuffersLive; live != 0 {
		t.Errorf("%d buffers are left", live)
	}
}
