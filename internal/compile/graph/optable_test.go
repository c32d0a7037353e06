package graph

import "testing"

func TestEveryOpHasItsOwnRow(t *testing.T) {
	names := make(map[string]bool)
	for op := range opCount {
		if op.String() == "" || names[op.String()] {
			t.Errorf("op %d is named %q", int(op), op)
		}
		names[op.String()] = true
	}
}
