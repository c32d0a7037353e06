package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// Fusing a long sum into one kernel would keep all its terms in memory until that runs.
// So an expression is cut, and groups are kept apart, where they would hold too many large temporaries.

const (
	smallestHeld = 16 << 10 // bytes of a temporary that counts
	alwaysHeld   = 4 << 20  // bytes that are never too many
	mostHeld     = 4        // times the size of the result
)

// held is the large temporaries that must all be in memory when something is computed. It is never changed in place.
type held []*graph.Node

// holding returns what reading the stored node n holds.
func holding(n *graph.Node) held {
	if n.Op == graph.Param || n.Bytes() < smallestHeld {
		return nil
	}
	return held{n}
}

func (h held) union(other held) held {
	if len(h) < len(other) {
		h, other = other, h
	}
	for _, n := range other {
		if !slices.Contains(h, n) {
			h = append(slices.Clip(h), n)
		}
	}
	return h
}

func (h held) bytes() (total int) {
	for _, n := range h {
		total += n.Bytes()
	}
	return total
}

// excessive reports whether storing a result of the given bytes would free much more.
func (h held) excessive(result int) bool {
	return len(h) > mostHeld && h.bytes() > max(alwaysHeld, mostHeld*result)
}
