package nuts

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/axle/axle/bench/internal/peer"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/mcmc"
)

// NumPyro is a process that compiles a job as soon as it starts, and runs it when it is told to.
type NumPyro struct {
	*peer.Process
	job     Job
	output  string
	compile float64 // seconds
}

// StartNumPyro does not wait for the compiler. The caller closes the result.
func (c Config) StartNumPyro(ctx context.Context, j Job) (*NumPyro, error) {
	dataFile, err := c.writeData(j)
	if err != nil {
		return nil, err
	}
	script, err := c.install("nuts_numpyro.py")
	if err != nil {
		return nil, err
	}
	n := &NumPyro{job: j, output: dataFile + ".draws"}
	order, err := json.Marshal(map[string]any{
		"family": j.Family(), "data": dataFile, "output": n.output, "dense": j.Metric > mcmc.Diagonal,
		"chains": j.Chains, "warmup": j.Warmup, "draws": j.Draws, "seed": j.Seed,
	})
	if err == nil {
		n.Process, err = peer.Start(ctx, "NumPyro", c.Python, script, string(order))
	}
	return n, err
}

// Compiled waits until Run may be called.
func (n *NumPyro) Compiled() error { return n.Read(&n.compile) }

func (c Config) runNumPyro(ctx context.Context, j Job) (Run, error) {
	n, err := c.StartNumPyro(ctx, j)
	if err != nil {
		return Run{}, err
	}
	defer n.Close()
	if err := n.Compiled(); err != nil {
		return Run{}, err
	}
	return n.Run(0)
}

// Run returns context.DeadlineExceeded if it takes longer than a limit that is not zero.
func (n *NumPyro) Run(limit time.Duration) (Run, error) {
	var seconds float64
	if err := n.Ask("run", &seconds, limit); err != nil {
		return Run{}, err
	}
	text, err := os.ReadFile(n.output)
	if err = cmp.Or(err, os.Remove(n.output)); err != nil {
		return Run{}, err
	}
	draws := make([]float64, len(text)/8)
	if _, err := binary.Decode(text, binary.LittleEndian, draws); err != nil {
		return Run{}, err
	}

	r := Run{Elapsed: time.Duration(seconds * float64(time.Second)), Compile: time.Duration(n.compile * float64(time.Second))}
	size := n.job.Chains * n.job.Draws
	r.stats = make([]mcmc.Stat, len(draws)/size)
	multicore.Each(len(r.stats), func(i int) {
		r.stats[i] = mcmc.Summarize("", slices.Collect(slices.Chunk(draws[i*size:][:size], n.job.Draws)))
	})
	return r, nil
}
