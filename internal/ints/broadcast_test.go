package ints

import (
	"slices"
	"testing"
)

func TestBroadcast(t *testing.T) {
	for _, c := range []struct {
		a, b, want []int
		fails      bool
	}{
		{a: nil, b: nil, want: nil},
		{a: []int{2, 3}, b: nil, want: []int{2, 3}},
		{a: []int{8, 1, 6, 1}, b: []int{7, 1, 5}, want: []int{8, 7, 6, 5}},
		{a: []int{1, 3}, b: []int{0, 1}, want: []int{0, 3}},
		{a: []int{2, 3}, b: []int{2}, fails: true},
		{a: []int{0}, b: []int{2}, fails: true},
	} {
		for _, in := range [][2][]int{{c.a, c.b}, {c.b, c.a}} {
			a, b := slices.Clone(in[0]), slices.Clone(in[1])
			if got, ok := Broadcast(a, b); ok == c.fails || !slices.Equal(got, c.want) {
				t.Errorf("Broadcast(%v, %v) = %v, %v", in[0], in[1], got, ok)
			}
			if !slices.Equal(a, in[0]) || !slices.Equal(b, in[1]) {
				t.Errorf("Broadcast(%v, %v) changed an argument", in[0], in[1])
			}
		}
	}
}
