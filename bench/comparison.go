package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/axle/axle"
)

// Peer is a library that runs workloads.
type Peer interface {
	Name() string // with its version

	// Measure returns a result for each of the library's ways to run the workload, which may be none.
	Measure(ctx context.Context, w *Workload, m Method) ([]Result, error)
	Close() error
}

// Comparison sets axle on one device beside some peers.
type Comparison struct {
	Device *axle.Device
	Peers  []Peer
	Method Method

	// Turns is how often the libraries take turns at the method, so that a spell in which the machine is slow does not
	// fall on one alone. A workload whose call outlasts a round has one turn.
	Turns int

	Timeout time.Duration // for one peer on one workload, and for all of Prepare; zero is none
	Kernels bool          // whether to profile axle's kernels

	peaks map[*Workload]float64 // the least seconds that any library took
	warm  sync.Map              // the coldStarts that have filled their caches
}

// Report is all that a comparison found.
type Report struct {
	Device  string   `json:"device"`
	Driver  string   `json:"driver"`
	GPU     bool     `json:"gpu"`
	Threads int      `json:"threads"`
	Peers   []string `json:"peers"`
	Method  Method   `json:"method"`
	Turns   int      `json:"turns"`
	Rows    []Row    `json:"rows"`
}

func (c *Comparison) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("timed out after %v", c.Timeout))
}

// Prepare has the Python peers compile the suite, each in up to the given number of processes at once.
// It calls done, from any goroutine, after each workload. Nothing is timed meanwhile.
// A workload that a peer fails to prepare is reported when its turn comes.
func (c *Comparison) Prepare(ctx context.Context, suite []*Workload, workers int, done func(Peer, *Workload)) {
	ctx, cancel := c.limited(ctx)
	defer cancel()
	var all sync.WaitGroup
	for _, peer := range c.Peers {
		if p, ok := peer.(*Python); ok {
			all.Go(func() { p.prepare(ctx, suite, workers, func(w *Workload) { done(p, w) }) })
			for _, w := range suite {
				if w.Kind == coldKind && wanted(p, w) {
					all.Go(func() { _ = c.warmUp(ctx, p.coldStart(w)) }) // it is tried again in its turn
				}
			}
		}
	}
	all.Wait()
}

// Run measures each workload in axle and in every peer that has it, and writes Markdown tables as it goes.
// It goes on after a library fails or disagrees, and returns those errors with the rest of the report.
func (c *Comparison) Run(ctx context.Context, out io.Writer, suite []*Workload) (Report, error) {
	info := c.Device.Info()
	report := Report{Device: info.Name, Driver: info.Driver, GPU: info.GPU, Threads: runtime.GOMAXPROCS(0), Method: c.Method, Turns: max(c.Turns, 1)}
	for _, p := range c.Peers {
		report.Peers = append(report.Peers, p.Name())
	}
	c.peaks = map[*Workload]float64{}
	var failures []error
	t := &tables{out: out}
	t.heading(report)
	for _, w := range suite {
		rows, err := c.rows(ctx, w)
		if ctx.Err() != nil {
			failures = append(failures, context.Cause(ctx))
			break
		}
		if err != nil {
			r := Row{Name: w.Name, Failures: []string{"axle: " + err.Error()}}
			r.score(w.Goals...)
			rows = []Row{r}
		}
		for _, r := range rows {
			r.Section = w.Section
			t.row(r, w.rows == nil, info.GPU)
			report.Rows = append(report.Rows, r)
			for _, failure := range r.Failures {
				failures = append(failures, fmt.Errorf("%s: %s", r.Name, failure))
			}
		}
	}
	t.kernels(report.Rows)
	t.summary(report)
	return report, errors.Join(append(failures, t.err)...)
}

func (c *Comparison) rows(ctx context.Context, w *Workload) ([]Row, error) {
	if w.rows != nil {
		return w.rows(ctx, c)
	}
	r := Row{Name: w.Name, Unit: "s", Axle: Figure{Library: "axle"}}
	var ours Result
	for turn, peers := 0, c.Peers; turn == 0 || turn < c.Turns && r.Axle.best() < c.Method.Round; turn++ {
		var err error
		if ours, err = Measure(ctx, c.Device, w, c.Method, c.Kernels); err != nil {
			return nil, err
		}
		r.Axle.Costs, r.Axle.Bytes = append(r.Axle.Costs, ours.Seconds...), ours.Bytes
		peers = slices.DeleteFunc(slices.Clone(peers), func(p Peer) bool { return !c.contends(ctx, &r, p, w, ours) })
	}
	c.share(&r, w, ours.kernels)
	r.score(w.Goals...)
	return []Row{r}, nil
}

// contends adds a peer's results to a row, and reports whether it is near enough to the fastest to have another turn.
func (c *Comparison) contends(ctx context.Context, r *Row, p Peer, w *Workload, ours Result) (near bool) {
	m := c.Method
	if len(r.Peers) > 0 {
		m.Hopeless = 2 * r.Peers[0].best()
	}
	ctx, cancel := c.limited(ctx)
	defer cancel()
	results, err := p.Measure(ctx, w, m)
	if err != nil {
		results = []Result{{Error: err.Error()}}
	}
	for _, theirs := range results {
		if name := strings.TrimSpace(shortName(p) + " " + theirs.Variant); r.check(name, ours, theirs, w.Tolerance) {
			r.addPeer(Figure{name, theirs.Seconds, theirs.Bytes})
			near = near || slices.Min(theirs.Seconds) < 3*r.Peers[0].best()
		}
	}
	return near
}

// shortName leaves out the version.
func shortName(p Peer) string {
	words := strings.Fields(p.Name())
	version := slices.IndexFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") })
	if version > 0 {
		words = words[:version]
	}
	return strings.Join(words, " ")
}

// check reports whether a peer's result counts, and notes why if it does not.
func (r *Row) check(peer string, ours, theirs Result, tolerance float64) bool {
	if theirs.Error != "" {
		r.Failures = append(r.Failures, peer+": "+theirs.Error)
		return false
	}
	err := ours.Agree(theirs, tolerance)
	if err != nil {
		r.Failures = append(r.Failures, fmt.Sprintf("%s: disagrees: %v", peer, err))
	}
	return err == nil
}

// share sets a row's rate against the machine's peaks, and its kernels' too.
func (c *Comparison) share(r *Row, w *Workload, kernels []axle.KernelProfile) {
	seconds := r.Axle.best()
	if c.peaks[w] = seconds; len(r.Peers) > 0 {
		c.peaks[w] = min(seconds, r.Peers[0].best())
	}
	var perByte, perFlop float64 // seconds at the peak; zero if it was not measured
	if w.Copy != nil {
		perByte = c.peaks[w.Copy] / w.Copy.Bytes
	}
	if w.Product != nil {
		perFlop = c.peaks[w.Product] / w.Product.Flops
	}
	// A product with a short side is bound by memory.
	if moving, computing := w.Bytes*perByte, w.Flops*perFlop; w.Flops > 0 && (perFlop == 0 || computing >= moving) {
		r.Rate, r.Share = scaled(w.Flops/seconds, "FLOP/s"), computing/seconds
	} else if w.Bytes > 0 {
		r.Rate, r.Share = scaled(w.Bytes/seconds, "B/s"), moving/seconds
	}
	for _, k := range kernels {
		took := max(k.Time, 1).Seconds()
		r.Kernels = append(r.Kernels, Kernel{k.Name, k.Launches, took, float64(k.Bytes) * perByte / took, float64(k.Flops) * perFlop / took})
	}
}
