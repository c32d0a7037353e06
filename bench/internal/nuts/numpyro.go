package nuts

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/axle/axle/mcmc"
)

func (c Config) runNumPyro(ctx context.Context, j Job, dataFile string) (Run, error) {
	script, err := c.install("nuts_numpyro.py")
	if err != nil {
		return Run{}, err
	}
	output := filepath.Join(c.Work, "draws.bin")
	order, err := json.Marshal(map[string]any{
		"family": j.Family(), "data": dataFile, "output": output, "dense": j.Metric != mcmc.Diagonal,
		"chains": j.Chains, "warmup": j.Warmup, "draws": j.Draws, "seed": j.Seed,
	})
	if err != nil {
		return Run{}, err
	}
	process := exec.CommandContext(ctx, c.Python, script, string(order))
	process.Stderr = os.Stderr
	text, err := process.Output()
	var seconds struct{ Compile, Run float64 }
	if err == nil {
		err = json.Unmarshal(text, &seconds)
	}
	if err == nil {
		text, err = os.ReadFile(output)
	}
	if err != nil {
		return Run{}, fmt.Errorf("running NumPyro: %w", err)
	}
	draws := make([]float64, len(text)/8)
	if _, err := binary.Decode(text, binary.LittleEndian, draws); err != nil {
		return Run{}, err
	}

	r := Run{Elapsed: time.Duration(seconds.Run * float64(time.Second)), Compile: time.Duration(seconds.Compile * float64(time.Second))}
	size := j.Chains * j.Draws
	r.stats = make([]mcmc.Stat, len(draws)/size)
	var workers sync.WaitGroup
	for i := range r.stats {
		workers.Go(func() { r.stats[i] = mcmc.Summarize("", slices.Collect(slices.Chunk(draws[i*size:][:size], j.Draws))) })
	}
	workers.Wait()
	return r, nil
}
