// Package results holds what the benchmarks measured: the rows of each run, the JSON file that keeps them,
// and their Markdown tables.
package results

import (
	"cmp"
	"slices"
	"strconv"
)

// Row is one workload, measured in axle and in its peers.
type Row struct {
	Section string `json:"section"` // the title of its table
	Name    string `json:"name"`

	// Unit is "s" or "MiB", where less is better. Any other is a rate, such as "calls/s".
	Unit string `json:"unit,omitempty"`

	Axle     Figure   `json:"axle"`
	Peers    []Figure `json:"peers,omitempty"`    // those that agree with axle, the best first
	Failures []string `json:"failures,omitempty"` // "LIBRARY: why", for each that failed or disagrees

	// Spread is the ratio to the best peer with the median round in place of the best: first axle's, then the peer's.
	Spread [2]float64 `json:"spread,omitzero"`

	Rate    string   `json:"rate,omitempty"`  // axle's, in bytes or operations per second
	Share   float64  `json:"share,omitempty"` // that rate over the machine's peak
	Kernels []Kernel `json:"-"`
}

// Figure is one library's part of a row. Tables show Value and Ratio, so Rounds may be absent from a file.
type Figure struct {
	Library   string  `json:"library,omitempty"`    // empty for axle
	Value     float64 `json:"value,omitempty"`      // the best round, in the row's unit
	Ratio     float64 `json:"ratio,omitempty"`      // for a peer; above 1 if axle does better
	DeviceMiB float64 `json:"device_mib,omitempty"` // the peak of device memory

	// Rounds has the cost of each round. For a rate, that is the seconds for one item.
	Rounds []float64 `json:"rounds,omitempty"`
}

// Kernel is the part that one of axle's kernels has in a call.
type Kernel struct {
	Name                  string
	Launches              int64
	Seconds               float64
	Bandwidth, Arithmetic float64 // shares of the machine's peaks; zero if unknown
}

// MiB converts from bytes.
func MiB(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// Best returns the cost of the cheapest round.
func (f Figure) Best() float64 { return slices.Min(f.Rounds) }

func (f Figure) median() float64 { return slices.Sorted(slices.Values(f.Rounds))[len(f.Rounds)/2] }

// AddPeer adds a peer, or more rounds of one.
func (r *Row) AddPeer(f Figure) {
	if i := slices.IndexFunc(r.Peers, func(old Figure) bool { return old.Library == f.Library }); i >= 0 {
		r.Peers[i].Rounds = append(r.Peers[i].Rounds, f.Rounds...)
	} else {
		r.Peers = append(r.Peers, f)
	}
	slices.SortStableFunc(r.Peers, func(a, b Figure) int { return cmp.Compare(a.Best(), b.Best()) })
}

// Summarise works out the values, the ratios and the spread from the rounds, and keeps five digits of everything.
func (r *Row) Summarise() {
	if len(r.Axle.Rounds) == 0 {
		return
	}
	ours := r.Axle
	if len(r.Peers) > 0 {
		theirs := r.Peers[0]
		r.Spread = [2]float64{rounded(theirs.Best() / ours.median()), rounded(theirs.median() / ours.Best())}
	}
	for i, peer := range r.Peers {
		r.Peers[i] = peer.summarised(r.Unit)
		r.Peers[i].Ratio = rounded(peer.Best() / ours.Best())
	}
	r.Axle, r.Share = ours.summarised(r.Unit), rounded(r.Share)
}

func (f Figure) summarised(unit string) Figure {
	out := Figure{Library: f.Library, Value: rounded(f.Best()), DeviceMiB: rounded(f.DeviceMiB)}
	if isRate(unit) {
		out.Value = rounded(1 / f.Best())
	}
	for _, cost := range f.Rounds {
		out.Rounds = append(out.Rounds, rounded(cost))
	}
	return out
}

func isRate(unit string) bool { return unit != "s" && unit != "MiB" }

func rounded(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 5, 64), 64) // it reads whatever FormatFloat writes
	return x
}
