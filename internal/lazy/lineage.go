package lazy

import (
	"math/big"

	"github.com/axle/axle/internal/compile/graph"
)

// lineage says what each output of a graph depends on. Outputs that agree form a class.
type lineage struct {
	flags   []int // for each Checked node, as from graph.Lower
	class   []int
	classes []ancestry
}

type ancestry struct{ params, checks []int }

func sitesOf(g *graph.Graph) (sites []*graph.Site) {
	for _, n := range g.Nodes {
		if n.Op == graph.Checked {
			sites = append(sites, n.Site)
		}
	}
	return sites
}

func trace(g *graph.Graph, flags []int) lineage {
	sets := make(map[*graph.Node]*big.Int, len(g.Nodes))
	checks := 0
	for _, n := range g.Nodes {
		set := new(big.Int)
		for _, in := range n.In {
			set.Or(set, sets[in])
		}
		switch n.Op {
		case graph.Param:
			set.SetBit(set, n.Index, 1)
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
			var a ancestry
			for bit := range sets[n].BitLen() {
				switch {
				case sets[n].Bit(bit) == 0:
				case bit < len(g.Params):
					a.params = append(a.params, bit)
				default:
					a.checks = append(a.checks, bit-len(g.Params))
				}
			}
			known[key], l.classes = len(l.classes), append(l.classes, a)
		}
		l.class = append(l.class, known[key])
	}
	return l
}
