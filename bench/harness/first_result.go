package harness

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
	"github.com/axle/axle/bench/results"
)

const (
	coldKind = "first_result"

	// No more processes are timed for a library once they have taken this long.
	coldBudget = time.Second
)

// StartRow chooses one of the rows of FirstResult.
type StartRow int

// axle is charged for its whole process in every row.
const (
	WholeProcess   StartRow = iota // the time from the start of the process
	AfterImports                   // the same, less the peer's Python and imports
	ResidentMemory                 // the peak, less what the peer held after its imports
	EmptyCache                     // the whole process, with nothing in axle's cache or the driver's; it has no peers
)

// Starter is a Peer that can run a model once in a new process, which answers as ServeIfChild does.
type Starter interface {
	// Command returns what starts the process, or nil if the library runs no models, and a folder for its files.
	Command() (command []string, folder string)
}

// FirstResult times new processes from their start until a model's outputs are in the host's memory. The caches on disk
// are warm in every row but EmptyCache. Unless onlyPeer is empty, the library of that name is the only one that is compared.
func FirstResult(model *Workload, onlyPeer string, wanted ...StartRow) *Workload {
	w := new(*model)
	w.Name, w.Kind, w.Host, w.onlyPeer = "first result of "+model.Name, coldKind, true, onlyPeer
	w.Rows = func(ctx context.Context, c *Comparison) (kept []results.Row, err error) {
		rows, err := c.coldRows(ctx, w, slices.Contains(wanted, EmptyCache))
		if err != nil {
			return nil, err
		}
		for _, i := range wanted {
			kept = append(kept, rows[i])
		}
		return kept, nil
	}
	return w
}

func (c *Comparison) coldRows(ctx context.Context, w *Workload, emptyToo bool) ([]results.Row, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "axle-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	own := coldStart{w: w, command: []string{self}, environment: []string{firstResultVariable + "=" + c.Device.Info().Spec}, folder: folder}
	ours, err := c.timeStarts(ctx, own)
	if err != nil {
		return nil, err
	}
	rows := []results.Row{
		WholeProcess:   {Name: w.Name, Unit: "s", Axle: results.Figure{Rounds: ours.Seconds}},
		AfterImports:   {Name: w.Name + ", less Python and imports", Unit: "s", Axle: results.Figure{Rounds: ours.Seconds}},
		ResidentMemory: {Name: w.Name + ", resident memory", Unit: "MiB", Axle: results.Figure{Rounds: []float64{results.MiB(ours.Bytes)}}},
		EmptyCache:     {Name: w.Name + ", empty cache", Unit: "s"},
	}
	if emptyToo {
		own.emptyCache = true
		empty, err := c.timeStarts(ctx, own)
		if err != nil {
			empty.Error = err.Error()
		}
		if check(&rows[EmptyCache], "axle", ours, empty, w.Tolerance) {
			rows[EmptyCache].Axle.Rounds = empty.Seconds
		}
	}
	for _, peer := range c.Peers {
		start, ok := coldStartOf(peer, w)
		if !ok {
			continue
		}
		theirs, err := c.timeStarts(ctx, start)
		if err != nil {
			theirs.Error = err.Error()
		}
		for i, costs := range [][]float64{theirs.Seconds, theirs.loaded, {results.MiB(theirs.Bytes)}} {
			// Only Linux tells a process's peak.
			if check(&rows[i], shortName(peer), ours, theirs, w.Tolerance) && costs[0] > 0 {
				rows[i].AddPeer(results.Figure{Library: shortName(peer), Rounds: costs})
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
	emptyCache           bool   // whether each of axle's processes gets a new cache
}

// coldStartOf returns how to start a peer, and whether it has a part in the workload.
func coldStartOf(peer Peer, w *Workload) (coldStart, bool) {
	starter, ok := peer.(Starter)
	if !ok || w.Kind != coldKind || !strings.HasPrefix(peer.Name(), w.onlyPeer) {
		return coldStart{}, false
	}
	command, folder := starter.Command()
	return coldStart{w: w, command: command, folder: filepath.Join(folder, fmt.Sprintf("%p", w))}, command != nil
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
	if err := errors.Join(err, s.w.ModelReady(), os.MkdirAll(s.folder, 0o700)); err != nil {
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
	ctx, cancel := c.Limited(ctx)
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
	environment := s.environment
	if s.emptyCache {
		cache, err := os.MkdirTemp(s.folder, "cache")
		if err != nil {
			return err
		}
		// NVIDIA's driver has caches of its own, for PTX and for shaders.
		environment = append(slices.Clone(environment), "AXLE_CACHE="+cache, "CUDA_CACHE_DISABLE=1", "__GL_SHADER_DISK_CACHE=0")
	}
	began := time.Now()
	p, err := StartProcess(ctx, s.command, environment)
	if err != nil {
		return err
	}
	loaded := time.Now()
	var bytes int64
	if err := p.Ask(ctx, s.request(), &bytes); err != nil {
		return err
	}
	r.Seconds, r.loaded = append(r.Seconds, time.Since(began).Seconds()), append(r.loaded, time.Since(loaded).Seconds())
	if r.Bytes == 0 || bytes < r.Bytes {
		r.Bytes = bytes
	}
	if err := p.Ask(ctx, nil, &r.Outputs); err != nil {
		return err
	}
	p.Close()
	return nil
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
	if err := run.Batch(ctx, 1); err != nil {
		return err
	}
	if err := replies.Encode(PeakResident()); err != nil {
		return err
	}
	outputs, err := digests(run.last)
	if err != nil {
		return err
	}
	return replies.Encode(outputs)
}

// PeakResident returns this process's peak in bytes, with the pages of mapped files. It is zero except on Linux.
func PeakResident() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kibibytes, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kibibytes << 10
}
