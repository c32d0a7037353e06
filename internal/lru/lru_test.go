package lru

import (
	"slices"
	"testing"
)

func TestEvictsWhatWasUsedLongestAgo(t *testing.T) {
	var gone []int
	c := New(2, func(_ string, v int) { gone = append(gone, v) })
	c.Put("a", 1)
	c.Put("b", 2)
	if v, ok := c.Get("a"); !ok || v != 1 {
		t.Fatalf("a is %d, %v", v, ok)
	}
	c.Put("c", 3)
	if _, ok := c.Get("b"); ok || c.Len() != 2 {
		t.Fatalf("b present: %v, with %d entries", ok, c.Len())
	}
	c.Put("a", 4)
	c.Remove("absent")
	c.Clear()
	if want := []int{2, 1, 3, 4}; !slices.Equal(gone, want) || c.Len() != 0 {
		t.Errorf("evicted %v, want %v; %d left", gone, want, c.Len())
	}
}
