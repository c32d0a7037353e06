package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/axle/axle"
)

const (
	coldKind = "first_result"

	// childVariable holds a device's spec, in a process that was started to be timed.
	childVariable = "AXLE_BENCH_FIRST_RESULT"

	// No more processes are timed for a library once they have taken this long.
	coldBudget = time.Second
)

// firstResult times new processes from their start until a model's outputs are in the host's memory. The caches on disk
// are warm. Its rows are that time, the same without the peers' Python and imports, and on a CPU the peak of resident
// memory, again without those; axle is always charged for its whole process. The goals are for each row in turn, and
// a row without one is left out.
func firstResult(model *Workload, whole, loaded, memory Goal) *Workload {
	w := new(*model)
	w.Name, w.Kind, w.Host = "first result of "+model.Name, coldKind, true
	w.Goals = slices.DeleteFunc([]Goal{whole, loaded, memory}, func(g Goal) bool { return g == Goal{} })
	w.rows = func(ctx context.Context, c *Comparison) (kept []Row, err error) {
		rows, err := c.coldRows(ctx, w)
		if err != nil {
			return nil, err
		}
		for i, g := range []Goal{whole, loaded, memory} {
			if g != (Goal{}) {
				rows[i].score(g)
				kept = append(kept, rows[i])
			}
		}
		return kept, nil
	}
	return w
}

// wanted reports whether a peer runs models, and is one that some goal of the workload is against.
func wanted(p *Python, w *Workload) bool {
	return shortName(p) != "NumPy" && slices.ContainsFunc(w.Goals, func(g Goal) bool { return strings.Contains(p.name, g.Against) })
}

func (c *Comparison) coldRows(ctx context.Context, w *Workload) ([]Row, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "axle-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	ours, err := c.timeStarts(ctx, coldStart{w, []string{self}, []string{childVariable + "=" + c.Device.Info().Spec}, folder})
	if err != nil {
		return nil, err
	}
	rows := []Row{
		{Name: w.Name, Unit: "s", Axle: Figure{Library: "axle", Costs: ours.Seconds}},
		{Name: w.Name + ", less Python and imports", Unit: "s", Axle: Figure{Library: "axle", Costs: ours.Seconds}},
		{Name: w.Name + ", resident memory", Unit: "B", Axle: Figure{Library: "axle", Costs: []float64{float64(ours.Bytes)}}},
	}
	for _, peer := range c.Peers {
		p, ok := peer.(*Python)
		if !ok || !wanted(p, w) {
			continue
		}
		theirs, err := c.timeStarts(ctx, p.coldStart(w))
		if err != nil {
			theirs.Error = err.Error()
		}
		for i, costs := range [][]float64{theirs.Seconds, theirs.loaded, {float64(theirs.Bytes)}} {
			// Only Linux tells a process's peak.
			if rows[i].check(shortName(p), ours, theirs, w.Tolerance) && costs[0] > 0 {
				rows[i].addPeer(Figure{Library: shortName(p), Costs: costs})
			}
		}
	}
	return rows, nil
}

// coldStart is a way to start a process that runs a model once.
type coldStart struct {
	w                    *Workload
	command, environment []string
	folder               string // for its inputs, and for what it caches
}

func (p *Python) coldStart(w *Workload) coldStart {
	return coldStart{w: w, command: p.command, folder: filepath.Join(p.folder, fmt.Sprintf("%p", w))}
}

type coldRequest struct {
	Workload *Workload `json:"workload"`
	Files    []string  `json:"files"` // the bytes of each input
}

func (s coldStart) request() coldRequest {
	r := coldRequest{Workload: s.w}
	for i := range s.w.Inputs {
		r.Files = append(r.Files, filepath.Join(s.folder, fmt.Sprint("input", i)))
	}
	return r
}

// warmUp writes the inputs and runs a process that is not timed, unless it has done so before.
func (c *Comparison) warmUp(ctx context.Context, s coldStart) error {
	if _, done := c.warm.Load(s.folder); done {
		return nil
	}
	host, err := s.w.hostInputs(c.Device)
	if err := errors.Join(err, os.MkdirAll(s.folder, 0o700)); err != nil {
		return err
	}
	for i, file := range s.request().Files {
		if err := os.WriteFile(file, host[i], 0o600); err != nil {
			return err
		}
	}
	if err := s.run(ctx, new(Result)); err != nil {
		return err
	}
	c.warm.Store(s.folder, true)
	return nil
}

func (c *Comparison) timeStarts(ctx context.Context, s coldStart) (r Result, err error) {
	ctx, cancel := c.limited(ctx)
	defer cancel()
	err = c.warmUp(ctx, s)
	for began := time.Now(); err == nil && len(r.Seconds) < c.Method.Rounds && time.Since(began) < coldBudget; {
		err = s.run(ctx, &r)
	}
	return r, err
}

// run adds one process to a result. The process says its name when its library is loaded,
// then its peak of memory when it has the outputs, and then their digests.
func (s coldStart) run(ctx context.Context, r *Result) error {
	began := time.Now()
	p, err := startProcess(ctx, s.command, s.environment)
	if err != nil {
		return err
	}
	loaded := time.Now()
	var bytes int64
	if err := p.ask(ctx, s.request(), &bytes); err != nil {
		return err
	}
	r.Seconds, r.loaded = append(r.Seconds, time.Since(began).Seconds()), append(r.loaded, time.Since(loaded).Seconds())
	if r.Bytes == 0 || bytes < r.Bytes {
		r.Bytes = bytes
	}
	if err := p.ask(ctx, nil, &r.Outputs); err != nil {
		return err
	}
	p.close()
	return nil
}

// ServeIfChild does the work of a process that a comparison started in order to time it, and exits.
// In any other process it returns at once. A program that runs a comparison must call it first.
func ServeIfChild() {
	spec := os.Getenv(childVariable)
	if spec == "" {
		return
	}
	if err := serveFirstResult(context.Background(), spec); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveFirstResult(ctx context.Context, spec string) (err error) {
	replies := json.NewEncoder(os.Stdout)
	var request coldRequest
	if err := errors.Join(replies.Encode("axle"), json.NewDecoder(os.Stdin).Decode(&request)); err != nil {
		return err
	}
	dev, err := axle.Open(spec)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }() // which saves the caches
	run, err := newRunner(ctx, dev, request.Workload)
	if err != nil {
		return err
	}
	run.hostIn = make([][]byte, len(request.Files))
	for i, file := range request.Files {
		if run.hostIn[i], err = os.ReadFile(file); err != nil {
			return err
		}
	}
	if err := run.batch(ctx, 1); err != nil {
		return err
	}
	if err := replies.Encode(peakResident()); err != nil {
		return err
	}
	outputs, err := digests(run.last)
	if err != nil {
		return err
	}
	return replies.Encode(outputs)
}

// peakResident returns this process's peak in bytes, with the pages of mapped files. It is zero except on Linux.
func peakResident() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kibibytes, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kibibytes << 10
}
