package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/results"
)

// Peer is a library that runs workloads.
type Peer interface {
	Name() string // with its version

	// Measure returns a result for each of the library's ways to run the workload, which may be none.
	Measure(ctx context.Context, w *Workload, m Method) ([]Result, error)
	Close() error
}

// Compiler is a Peer that can compile its workloads before any is timed.
type Compiler interface {
	// Compile works in up to the given number of processes at once, and calls done after each workload.
	Compile(ctx context.Context, suite []*Workload, workers int, done func(*Workload))
}

// Comparison sets axle on one device beside some peers.
type Comparison struct {
	Device *axle.Device
	Peers  []Peer
	Method Method

	// Turns is how often the libraries take turns at the method, so that a spell in which the machine is slow does not
	// fall on one alone. A workload whose call outlasts a round has one turn.
	Turns int

	// Child, if set, runs axle's workloads in place of Device, so that one that hangs or breaks the device spares the rest.
	Child *Child

	Timeout time.Duration // for one library on one workload; zero is none
	Kernels bool          // whether to profile axle's kernels
	Note    string        // for the run's setup

	measured map[*Workload]results.Row // the timed rows so far, but for those in which axle failed
	warm     sync.Map                  // the coldStarts that have filled their caches
}

// Limited returns a context that ends after the Timeout.
func (c *Comparison) Limited(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("timed out after %v", c.Timeout))
}

// Prepare has the peers compile the suite, each in up to the given number of processes at once.
// It calls done, from any goroutine, after each workload. Nothing is timed meanwhile.
// A workload that a peer fails to prepare is reported when its turn comes.
func (c *Comparison) Prepare(ctx context.Context, suite []*Workload, workers int, done func(Peer, *Workload)) {
	var all sync.WaitGroup
	for _, peer := range c.Peers {
		if p, ok := peer.(Compiler); ok {
			all.Go(func() { p.Compile(ctx, suite, workers, func(w *Workload) { done(peer, w) }) })
		}
		for _, w := range suite {
			if start, ok := coldStartOf(peer, w); ok {
				all.Go(func() { _ = c.warmUp(ctx, start) }) // it is tried again in its turn
			}
		}
	}
	all.Wait()
}

// Run measures each workload in axle and in every peer that has it. After each row it calls progress, unless that is nil,
// with the run so far. It goes on after a library fails or disagrees, and returns those errors with the rest of the run.
func (c *Comparison) Run(ctx context.Context, suite []*Workload, progress func(results.Run)) (results.Run, error) {
	run := results.Run{Setup: c.setup()}
	c.measured = map[*Workload]results.Row{}
	var failures []error
	for _, w := range suite {
		rows, err := c.rows(ctx, w)
		if ctx.Err() != nil {
			failures = append(failures, context.Cause(ctx))
			break
		}
		if err != nil {
			rows = []results.Row{{Name: w.Name, Failures: []string{"axle: " + err.Error()}}}
		}
		for _, r := range rows {
			r.Section = cmp.Or(r.Section, w.Section)
			r.Summarise()
			run.Rows = append(run.Rows, r)
			for _, failure := range r.Failures {
				failures = append(failures, fmt.Errorf("%s: %s", r.Name, failure))
			}
			if progress != nil {
				progress(run)
			}
		}
	}
	return run, errors.Join(failures...)
}

func (c *Comparison) setup() results.Setup {
	s := SetupOf(c.Device, c.Note)
	s.Method = results.Method{Turns: max(c.Turns, 1), Warmup: c.Method.Warmup, Rounds: c.Method.Rounds, Round: c.Method.Round}
	for _, p := range c.Peers {
		s.Peers = append(s.Peers, p.Name())
	}
	return s
}

// SetupOf describes a device, and leaves out the peers and the method.
func SetupOf(d *axle.Device, note string) results.Setup {
	info := d.Info()
	s := results.Setup{Target: info.Spec, Device: info.Name, Driver: info.Driver, Threads: runtime.GOMAXPROCS(0), Note: note}
	switch {
	case strings.HasPrefix(info.Spec, "xla:"):
		s.Driver = "" // it is the path of the plugin
	case strings.HasPrefix(info.Spec, "cuda"), strings.HasPrefix(info.Spec, "vulkan"):
		s.Target, _, _ = strings.Cut(info.Spec, ":")
	}
	return s
}

func (c *Comparison) rows(ctx context.Context, w *Workload) ([]results.Row, error) {
	if err := w.ModelReady(); err != nil {
		return nil, err
	}
	if w.Rows != nil {
		return w.Rows(ctx, c)
	}
	r := results.Row{Name: w.Name, Unit: "s"}
	var ours Result
	var eager results.Figure
	for turn, peers := 0, c.Peers; turn == 0 || turn < c.Turns && r.Axle.Best() < c.Method.Round; turn++ {
		var err error
		if ours, err = c.measureAxle(ctx, w); err != nil {
			return nil, err
		}
		r.Axle.Rounds = append(r.Axle.Rounds, ours.Seconds...)
		r.Axle.DeviceMiB = results.MiB(ours.Bytes)
		if w.AlsoEager {
			if err := c.measureEager(ctx, &eager, w, ours); err != nil {
				return nil, err
			}
		}
		peers = slices.DeleteFunc(slices.Clone(peers), func(p Peer) bool { return !c.measurePeer(ctx, &r, p, w, ours) })
	}
	c.measured[w] = r
	c.share(&r, w, ours.Kernels)
	if w.Eager {
		r.Section = w.Section + ", eager"
	}
	if !w.AlsoEager {
		return []results.Row{r}, nil
	}
	second := results.Row{Section: w.Section + ", eager", Name: w.Name + ", eager", Unit: r.Unit, Axle: eager, Peers: slices.Clone(r.Peers)}
	r.Section = w.Section + ", under Jit"
	return []results.Row{r, second}, nil
}

// measureEager adds the rounds of a workload without Jit, whose results must agree with those under it.
func (c *Comparison) measureEager(ctx context.Context, f *results.Figure, w *Workload, jitted Result) error {
	direct := new(*w)
	direct.Eager = true
	r, err := c.measureAxle(ctx, direct)
	if err == nil {
		err = r.Agree(jitted, w.Tolerance)
	}
	if err != nil {
		return fmt.Errorf("eagerly: %w", err)
	}
	f.Rounds, f.DeviceMiB = append(f.Rounds, r.Seconds...), results.MiB(r.Bytes)
	return nil
}

func (c *Comparison) measureAxle(ctx context.Context, w *Workload) (Result, error) {
	ctx, cancel := c.Limited(ctx)
	defer cancel()
	if c.Child != nil {
		return c.Child.measure(ctx, w, c.Method, c.Kernels)
	}
	return Measure(ctx, c.Device, w, c.Method, c.Kernels)
}

// measurePeer adds a peer's results to a row, and reports whether it is near enough to the fastest to have another turn.
func (c *Comparison) measurePeer(ctx context.Context, r *results.Row, p Peer, w *Workload, ours Result) (near bool) {
	m := c.Method
	if len(r.Peers) > 0 {
		m.Hopeless = 2 * r.Peers[0].Best()
	}
	ctx, cancel := c.Limited(ctx)
	defer cancel()
	variants, err := p.Measure(ctx, w, m)
	if err != nil {
		variants = []Result{{Error: err.Error()}}
	}
	for _, theirs := range variants {
		name := strings.TrimSpace(shortName(p) + " " + theirs.Variant)
		if check(r, name, ours, theirs, w.Tolerance) {
			r.AddPeer(results.Figure{Library: name, Rounds: theirs.Seconds, DeviceMiB: results.MiB(theirs.Bytes)})
			near = near || slices.Min(theirs.Seconds) < 3*r.Peers[0].Best()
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
func check(r *results.Row, peer string, ours, theirs Result, tolerance float64) bool {
	if theirs.Error != "" {
		r.Failures = append(r.Failures, peer+": "+theirs.Error)
		return false
	}
	err := ours.Agree(theirs, tolerance)
	if err != nil {
		r.Failures = append(r.Failures, fmt.Sprintf("%s: disagrees: %v; it took %s", peer, err, results.Scaled(slices.Min(theirs.Seconds), "s")))
	}
	return err == nil
}

// fastest returns the least seconds that any library took for a workload, or zero if it was not measured.
func (c *Comparison) fastest(w *Workload) float64 {
	r, ok := c.measured[w]
	switch {
	case !ok:
		return 0
	case len(r.Peers) == 0:
		return r.Axle.Best()
	}
	return min(r.Axle.Best(), r.Peers[0].Best())
}

// share sets a row's rate against the machine's peaks, and its kernels' too.
func (c *Comparison) share(r *results.Row, w *Workload, kernels []axle.KernelProfile) {
	seconds := r.Axle.Best()
	var perByte, perFlop float64 // seconds at the peak; zero if it was not measured
	if w.Copy != nil {
		perByte = c.fastest(w.Copy) / w.Copy.Bytes
	}
	if w.Product != nil {
		perFlop = c.fastest(w.Product) / w.Product.Flops
	}
	// A product with a short side is bound by memory.
	if moving, computing := w.Bytes*perByte, w.Flops*perFlop; w.Flops > 0 && (perFlop == 0 || computing >= moving) {
		r.Rate, r.Share = results.Scaled(w.Flops/seconds, "FLOP/s"), computing/seconds
	} else if w.Bytes > 0 {
		r.Rate, r.Share = results.Scaled(w.Bytes/seconds, "B/s"), moving/seconds
	}
	for _, k := range kernels {
		took := max(k.Time, 1).Seconds()
		r.Kernels = append(r.Kernels, results.Kernel{
			Name: k.Name, Launches: k.Launches, Seconds: took,
			Bandwidth: float64(k.Bytes) * perByte / took, Arithmetic: float64(k.Flops) * perFlop / took,
		})
	}
}
