package fuse

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// Fusing a long sum into one kernel would keep all its terms in memory until that runs.
// So an expression is cut, and groups are kept apart, where too many large temporaries would be live for them.

const (
	minLiveBytes     = 16 << 10 // of a temporary that counts
	allowedLiveBytes = 4 << 20  // are never too many
	maxLiveResults   = 4        // times the size of the result
)

// LiveSet is the large temporaries that must all be in memory when something is computed. It is never changed in place.
type LiveSet []*graph.Node

// LiveFor returns what reading the stored node n needs.
func LiveFor(n *graph.Node) LiveSet {
	if n.Op == graph.Param || n.Bytes() < minLiveBytes {
		return nil
	}
	return LiveSet{n}
}

// Union returns the nodes that are in either set.
func (s LiveSet) Union(other LiveSet) LiveSet {
	if len(s) < len(other) {
		s, other = other, s
	}
	for _, n := range other {
		if !slices.Contains(s, n) {
			s = append(slices.Clip(s), n)
		}
	}
	return s
}

func (s LiveSet) bytes() (total int) {
	for _, n := range s {
		total += n.Bytes()
	}
	return total
}

// Excessive reports whether storing a result of the given bytes would free much more.
func (s LiveSet) Excessive(result int) bool {
	return len(s) > maxLiveResults && s.bytes() > max(allowedLiveBytes, maxLiveResults*result)
}
