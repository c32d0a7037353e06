package lazy

import (
	"math/big"
	"slices"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/graph"
)

// An index is checked on the device, which leaves the answer in a flag. Waiting for every flag would
// stall the queue, so a value carries a doubt instead, and the flags ride along with the next read.

// doubt is the checks that a value depends on. Once settled it has only err.
type doubt struct {
	checks  []check
	parents []*doubt
	settled bool
	err     error
}

type check struct {
	flag *storage
	site *graph.Site
}

// mostDoubts bounds the unsettled ones in a program that never reads.
const mostDoubts = 256

// IndexError is a failed check. It matches fault.ErrIndex.
type IndexError struct{ *graph.Site }

func (e *IndexError) Error() string { return e.Problem }
func (e *IndexError) Unwrap() error { return fault.ErrIndex }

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

func doubtful(n *graph.Node) bool {
	doubt := stateOf(n).doubt
	return doubt != nil && (!doubt.settled || doubt.err != nil)
}

// doubtsBehind returns the unsettled doubts that nodes depend on, oldest first.
func (d *Device) doubtsBehind(nodes []*graph.Node) []*doubt {
	behind := make(map[*doubt]bool)
	for _, n := range nodes {
		behind[stateOf(n).doubt] = true
	}
	for _, doubt := range slices.Backward(d.doubts) {
		for _, parent := range doubt.parents {
			behind[parent] = behind[parent] || behind[doubt]
		}
	}
	return slices.DeleteFunc(slices.Clone(d.doubts), func(doubt *doubt) bool { return !behind[doubt] })
}

// raiseDoubts returns the doubt of each class of a launch's outputs, or nil if there are none.
// It takes over the references to the flags.
func (d *Device) raiseDoubts(l *lineage, sites []*graph.Site, in []*graph.Node, flags []*storage) []*doubt {
	if len(flags) == 0 && !slices.ContainsFunc(in, doubtful) {
		return nil
	}
	doubts := make([]*doubt, len(l.classes))
	for i, a := range l.classes {
		raised := new(doubt)
		for _, p := range a.params {
			if parent := stateOf(in[p]).doubt; doubtful(in[p]) && !slices.Contains(raised.parents, parent) {
				raised.parents = append(raised.parents, parent)
			}
		}
		for _, c := range a.checks {
			flag := flags[l.flags[c]]
			flag.refs++
			raised.checks = append(raised.checks, check{flag, sites[c]})
		}
		switch {
		case len(raised.checks) > 0 || len(raised.parents) > 1:
			doubts[i], d.doubts = raised, append(d.doubts, raised)
		case len(raised.parents) == 1:
			doubts[i] = raised.parents[0]
		}
	}
	for _, flag := range flags {
		d.dropStorage(flag)
	}
	return doubts
}

// settleDoubts decides the given doubts, oldest first, from their flags' values.
func (d *Device) settleDoubts(doubts []*doubt, raised func(*storage) bool) {
	for _, doubt := range doubts {
		if doubt.settled {
			continue
		}
		for _, parent := range doubt.parents {
			if doubt.err == nil {
				doubt.err = parent.err
			}
		}
		for _, c := range doubt.checks {
			if doubt.err == nil && raised(c.flag) {
				doubt.err = &IndexError{c.site}
			}
			d.dropStorage(c.flag)
		}
		doubt.checks, doubt.parents, doubt.settled = nil, nil, true
	}
	d.doubts = slices.DeleteFunc(d.doubts, func(doubt *doubt) bool { return doubt.settled })
}
