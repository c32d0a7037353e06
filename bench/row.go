package bench

import (
	"cmp"
	"slices"
	"strings"
)

// Row is one measured comparison.
type Row struct {
	Section string `json:"section"`
	Name    string `json:"name"`

	// Unit is "s" or "B". Any other is a rate, such as "calls/s", and its costs are the seconds for one.
	Unit string `json:"unit"`

	Axle     Figure   `json:"axle"`
	Peers    []Figure `json:"peers"`              // those that agree with axle, the best first
	Failures []string `json:"failures,omitempty"` // the peers that failed or disagree, or axle if it did

	Rate    string   `json:"rate,omitempty"`  // axle's, in bytes or operations per second
	Share   float64  `json:"share,omitempty"` // that rate over the machine's peak
	Scores  []Score  `json:"scores,omitempty"`
	Kernels []Kernel `json:"kernels,omitempty"`
}

// Figure is what one library's rounds cost.
type Figure struct {
	Library string    `json:"library"`
	Costs   []float64 `json:"costs"`
	Bytes   int64     `json:"bytes,omitempty"` // its peak of device memory
}

// Kernel is the part that one of axle's kernels has in a call.
type Kernel struct {
	Name       string  `json:"name"`
	Launches   int64   `json:"launches"`
	Seconds    float64 `json:"seconds"`
	Bandwidth  float64 `json:"bandwidth"` // this and the next are shares of the machine's peak; zero if unknown
	Arithmetic float64 `json:"arithmetic"`
}

func (f Figure) best() float64   { return slices.Min(f.Costs) }
func (f Figure) median() float64 { return slices.Sorted(slices.Values(f.Costs))[len(f.Costs)/2] }

// addPeer adds a peer, or more rounds of one.
func (r *Row) addPeer(f Figure) {
	if i := slices.IndexFunc(r.Peers, func(old Figure) bool { return old.Library == f.Library }); i >= 0 {
		r.Peers[i].Costs = append(r.Peers[i].Costs, f.Costs...)
	} else {
		r.Peers = append(r.Peers, f)
	}
	slices.SortStableFunc(r.Peers, func(a, b Figure) int { return cmp.Compare(a.best(), b.best()) })
}

// ratio is above 1 if axle does better than a peer.
func (r Row) ratio(peer Figure) float64 { return peer.best() / r.Axle.best() }

// Goal is a ratio to the fastest peer that axle aims for. Rows whose goals have one name make one line of the summary.
type Goal struct {
	Name  string  `json:"name"`
	Ratio float64 `json:"ratio"`

	Against string  `json:"against,omitempty"`  // if set, only peers with this in their names count
	Mean    bool    `json:"mean,omitempty"`     // it is for the geometric mean of the rows, not for each
	OrShare float64 `json:"or_share,omitempty"` // if set, this share of the machine's peak meets it too
	Memory  bool    `json:"memory,omitempty"`   // it is on that peer's peak of device memory over axle's
}

// Score is how a row did on a goal.
type Score struct {
	Goal  Goal    `json:"goal"`
	Peer  string  `json:"peer"` // empty if there was none to compare with
	Ratio float64 `json:"ratio"`
	Met   bool    `json:"met"`
}

func (r *Row) score(goals ...Goal) {
	for _, g := range goals {
		s := Score{Goal: g}
		i := slices.IndexFunc(r.Peers, func(f Figure) bool { return strings.Contains(f.Library, g.Against) })
		if i >= 0 && (!g.Memory || r.Peers[i].Bytes > 0 && r.Axle.Bytes > 0) {
			s.Peer, s.Ratio = r.Peers[i].Library, r.ratio(r.Peers[i])
			if g.Memory {
				s.Ratio = float64(r.Peers[i].Bytes) / float64(r.Axle.Bytes)
			}
			s.Met = s.Ratio >= g.Ratio || g.OrShare > 0 && r.Share >= g.OrShare
		}
		r.Scores = append(r.Scores, s)
	}
}
