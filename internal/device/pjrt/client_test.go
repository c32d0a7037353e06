package pjrt

import (
	"maps"
	"testing"
)

func TestGPUIsNotPreallocatedUnlessAsked(t *testing.T) {
	for _, c := range []struct {
		gpu         bool
		given, want map[string]any
	}{
		{false, nil, nil},
		{true, map[string]any{"allocator": "bfc"}, map[string]any{"allocator": "bfc", "preallocate": false}},
		{true, map[string]any{"preallocate": true}, map[string]any{"preallocate": true}},
	} {
		if got := withDefaults(c.gpu, c.given); !maps.Equal(got, c.want) {
			t.Errorf("given %v, the options are %v, want %v", c.given, got, c.want)
		}
	}
}
