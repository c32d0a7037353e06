package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/results"
)

var (
	//go:embed peer_generation.py
	peerScript string

	//go:embed seeded_llama.py
	llamaScript string
)

// A peer reads each of axle's texts, and finds how far each token's score is below the best, in standard deviations.
// Comparing the texts themselves would fail at the first near tie.
const (
	mostShortfall       = 1e-3
	mostShortfallOfHalf = 0.05
	mostCheckedTexts    = 3
)

// measure adds each workload's rows to a run. A workload that fails leaves the others to go on.
func (s settings) measure(ctx context.Context, all []*workload, run *results.Run) error {
	var writing, preparing errgroup.Group
	written := make(map[*llama]bool)
	for _, w := range all {
		if !written[w.llama] {
			written[w.llama] = true
			writing.Go(func() error { return s.write(ctx, w.llama) })
		}
	}
	if err := writing.Wait(); err != nil {
		return err
	}
	// An untimed text fills axle's cache of kernels. PyTorch compiles meanwhile, and keeps its process.
	kept := make([]*harness.Process, len(all))
	for i, w := range all {
		for _, decoder := range w.ways {
			preparing.Go(func() error {
				brief := w.job
				if !w.onGPU() {
					brief.Prompts, brief.Tokens = w.Prompts[:1], min(w.Tokens, 2)
				}
				_, err := brief.inNewProcess(ctx, decoder)
				return err
			})
		}
		if w.onGPU() {
			preparing.Go(func() (err error) {
				kept[i], err = s.startPeer(ctx, w.job)
				return err
			})
		}
	}
	err := preparing.Wait()
	for i, w := range all {
		err = errors.Join(err, s.measureOne(ctx, w, kept[i], run))
	}
	return err
}

func (j job) onGPU() bool { return j.Device != "cpu" }

func (s settings) write(ctx context.Context, m *llama) error {
	if m == nil || m.sizes == nil {
		return nil
	}
	if _, err := os.Stat(m.path); err == nil {
		return nil
	}
	command := exec.CommandContext(ctx, s.python, "-c", llamaScript, m.path, m.dtype)
	for _, size := range m.sizes {
		command.Args = append(command.Args, fmt.Sprint(size))
	}
	command.Stderr = os.Stderr
	return errors.Join(os.MkdirAll(s.folder, 0o777), command.Run())
}

// withJob runs f on the name of a file that has the job.
func withJob(j job, f func(path string) error) error {
	file, err := os.CreateTemp("", "axle-job")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(j), file.Close()); err != nil {
		return err
	}
	return f(file.Name())
}

func (j job) inNewProcess(ctx context.Context, decoder bool) (o outcome, err error) {
	self, err := os.Executable()
	if err != nil {
		return o, err
	}
	j.Decoder = decoder
	err = withJob(j, func(path string) error {
		p, err := harness.StartProcess(ctx, []string{self}, []string{childVariable + "=" + path})
		if err != nil {
			return err
		}
		defer p.Close()
		return p.Ask(ctx, nil, &o)
	})
	return o, err
}

func (s settings) startPeer(ctx context.Context, j job) (p *harness.Process, err error) {
	err = withJob(j, func(path string) (err error) {
		p, err = harness.StartProcess(ctx, []string{s.python, "-c", peerScript, path}, nil)
		return err
	})
	return p, err
}

// measureOne lets the libraries take turns. It starts the peer for each round, unless it is given one.
func (s settings) measureOne(ctx context.Context, w *workload, kept *harness.Process, run *results.Run) (err error) {
	var rows []results.Row
	for _, decoder := range w.ways {
		for _, f := range w.figures {
			rows = append(rows, results.Row{Section: "Generation", Name: w.rowName(f, decoder), Unit: f.unit})
		}
	}
	if kept != nil {
		defer kept.Close()
	}
	for range s.rounds {
		if err = s.round(ctx, w, kept, rows, run); err != nil {
			err = fmt.Errorf("%s: %w", w.name, err)
			break
		}
	}
	for _, row := range rows {
		if err != nil {
			row.Peers, row.Failures = nil, []string{err.Error()}
		}
		row.Summarise()
		text := results.Quantity(row.Axle.Value, row.Unit)
		for _, peer := range row.Peers {
			text += fmt.Sprintf(", %s %s", results.Times(peer.Ratio), peer.Library)
		}
		fmt.Fprintf(os.Stderr, "generation: %s: %s\n", row.Name, text)
		run.Rows = append(run.Rows, row)
	}
	return err
}

func (s settings) round(ctx context.Context, w *workload, peer *harness.Process, rows []results.Row, run *results.Run) (err error) {
	var ours outcome
	texts := [][2][]int32{} // each with its prompt
	for i, decoder := range w.ways {
		if ours, err = w.inNewProcess(ctx, decoder); err != nil {
			return err
		}
		for at, f := range w.figures {
			row := &rows[i*len(w.figures)+at]
			row.Axle.Rounds = append(row.Axle.Rounds, f.cost(ours))
		}
		for at := 0; at < min(len(ours.Texts), mostCheckedTexts) && w.Tokens > 0; at++ {
			texts = append(texts, [2][]int32{w.Prompts[at], ours.Texts[at]})
		}
	}
	if peer == nil {
		if peer, err = s.startPeer(ctx, w.job); err != nil {
			return err
		}
		defer peer.Close()
	}
	var theirs []outcome
	if err := peer.Ask(ctx, texts, &theirs); err != nil {
		return err
	}
	if !slices.Contains(run.Peers, peer.Name) {
		run.Peers = append(run.Peers, peer.Name)
	}
	library := peer.Name[:strings.LastIndex(peer.Name, " ")]
	for i := range rows {
		for _, o := range theirs {
			cost := w.figures[i%len(w.figures)].cost(o)
			rows[i].AddPeer(results.Figure{Library: strings.TrimSpace(library + " " + o.Way), Rounds: []float64{cost}})
		}
	}
	return w.agree(ours, theirs[0])
}

func (w *workload) agree(ours, theirs outcome) error {
	if w.Tokens == 0 {
		if !slices.EqualFunc(ours.Sums, theirs.Sums, func(x, y float64) bool { return math.Abs(x-y) <= 1e-4*y }) {
			return errors.New("the peer's embeddings differ")
		}
		return nil
	}
	most := mostShortfall
	if w.llama.dtype == "float16" {
		most = mostShortfallOfHalf
	}
	if len(theirs.Shortfalls) == 0 || !(slices.Max(theirs.Shortfalls) <= most) {
		return fmt.Errorf("the peer finds tokens of axle's %v standard deviations below the best", theirs.Shortfalls)
	}
	return nil
}
