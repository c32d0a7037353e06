package lazy

import (
	"math/big"

	"github.com/axle/axle/internal/compile/graph"
)

// lineage is a dependency analysis of a graph: the Params and index checks that each output depends on. Outputs with
// the same dependencies form a class, and share a pendingCheck.
type lineage struct {
	flags   []int // for each Checked node, as from graph.Lower
	sites   []int // for each too, its place among a launch's sites. A Composite's primitives may reorder its inputs, or drop one.
	class   []int // for each output, its index in classes
	classes []dependencies
}

type dependencies struct{ params, checks []int }

func sitesOf(g *graph.Graph) (sites []*graph.Site) {
	for _, n := range g.Nodes {
		if n.Op == graph.Checked {
			sites = append(sites, n.Site())
		}
	}
	return sites
}

// placesOf returns where each of some sites is among all.
func placesOf(some, all []*graph.Site) []int {
	left := make(map[*graph.Site][]int, len(all))
	for i, site := range all {
		left[site] = append(left[site], i)
	}
	places := make([]int, len(some))
	for i, site := range some {
		places[i], left[site] = left[site][0], left[site][1:]
	}
	return places
}

// lineageOf propagates a bit set forward through g, with a bit for each Param and then one for each check.
func lineageOf(g *graph.Graph, flags []int) lineage {
	sets := make(map[*graph.Node]*big.Int, len(g.Nodes))
	checks := 0
	for _, n := range g.Nodes {
		set := new(big.Int)
		for _, in := range n.In {
			set.Or(set, sets[in])
		}
		switch n.Op {
		case graph.Param:
			set.SetBit(set, n.Position(), 1)
		case graph.Salvage:
			set.SetInt64(0)
		case graph.Checked:
			if flags[checks] >= 0 {
				set.SetBit(set, len(g.Params)+checks, 1)
			}
			checks++
		}
		sets[n] = set
	}

	l := lineage{flags: flags}
	known := make(map[string]int)
	for _, n := range g.Outputs {
		key := string(sets[n].Bytes())
		if _, ok := known[key]; !ok {
			var deps dependencies
			flagged := make(map[int]bool) // a model's layers repeat a check, and only the first could be reported
			for bit := range sets[n].BitLen() {
				switch check := bit - len(g.Params); {
				case sets[n].Bit(bit) == 0:
				case check < 0:
					deps.params = append(deps.params, bit)
				case !flagged[flags[check]]:
					deps.checks, flagged[flags[check]] = append(deps.checks, check), true
				}
			}
			known[key] = len(l.classes)
			l.classes = append(l.classes, deps)
		}
		l.class = append(l.class, known[key])
	}
	return l
}
