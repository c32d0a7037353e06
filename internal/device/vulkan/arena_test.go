package vulkan

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/fault"
)

// countedArena has slabs without memory, of at most limit bytes in all.
func countedArena(limit int) (*arena, map[*vk.Buffer]int) {
	sizes, total := map[*vk.Buffer]int{}, 0
	a := newArena(nil, nil, 1<<16, 1<<20, 1<<20)
	a.allocate = func(size int) (*vk.Buffer, error) {
		if total+size > limit {
			return nil, fault.ErrOutOfMemory
		}
		b := &vk.Buffer{}
		sizes[b], total = size, total+size
		return b, nil
	}
	a.release = func(b *vk.Buffer) {
		total -= sizes[b]
		delete(sizes, b)
	}
	return a, sizes
}

func TestSpansNeverOverlapAndAllComeBack(t *testing.T) {
	a, slabs := countedArena(1 << 30)
	rng := rand.New(rand.NewPCG(9, 10))
	var live []*span
	for range 10000 {
		if i := rng.IntN(600); i < len(live) {
			a.free(live[i])
			live = slices.Delete(live, i, i+1)
			continue
		}
		size := rng.IntN(1 << rng.IntN(22))
		s, err := a.alloc(size)
		if err != nil {
			t.Fatal(err)
		}
		if s.size < max(size, 1) || s.offset%alignment != 0 || s.offset+s.size > slabs[s.buffer] {
			t.Fatalf("asked for %d bytes, got %d at %d of %d", size, s.size, s.offset, slabs[s.buffer])
		}
		for _, other := range live {
			if other.buffer == s.buffer && other.offset < s.offset+s.size && s.offset < other.offset+other.size {
				t.Fatal("two spans overlap")
			}
		}
		live = append(live, s)
	}
	if len(slabs) > len(live)/4 {
		t.Errorf("%d slabs for %d spans", len(slabs), len(live))
	}
	for _, s := range live {
		a.free(s)
	}
	if a.bytes == 0 || a.bytes > a.maxIdle {
		t.Errorf("%d bytes are kept, want some and at most %d", a.bytes, a.maxIdle)
	}
	a.trim()
	if len(slabs) != 0 || a.idle != 0 {
		t.Errorf("%d slabs and %d idle bytes after trim", len(slabs), a.idle)
	}
}

func TestArenaUsesTheLastOfTheMemory(t *testing.T) {
	a, _ := countedArena(1 << 12)
	if _, err := a.alloc(1 << 12); err != nil {
		t.Error(err)
	}
	if _, err := a.alloc(1); !errors.Is(err, fault.ErrOutOfMemory) {
		t.Errorf("got %v, want ErrOutOfMemory", err)
	}
}
