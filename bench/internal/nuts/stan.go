package nuts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/axle/axle/mcmc"
)

// buildStan returns the program for a family of models, and the time that it took to build.
func (c Config) buildStan(ctx context.Context, family string) (string, time.Duration, error) {
	source, err := c.install(family + ".stan")
	if err != nil {
		return "", 0, err
	}
	program, began := strings.TrimSuffix(source, ".stan"), time.Now()
	build := exec.CommandContext(ctx, "make", "-C", c.CmdStan, "STANCFLAGS=--O1", "CXXFLAGS_OPTIM=-O3 -march=native",
		"STAN_CPP_OPTIMS=true", "STAN_NO_RANGE_CHECKS=true", program)
	build.Env = append(os.Environ(), "CPPFLAGS=-DNDEBUG") // conda's would put -O2 after -O3
	if text, err := build.CombinedOutput(); err != nil {
		return "", 0, fmt.Errorf("building %s in %q: %w\n%s", family, c.CmdStan, err, text)
	}
	// A program that was built earlier has its time beside it.
	if took := time.Since(began); took > 10*time.Second {
		return program, took, os.WriteFile(program+".time", []byte(took.String()), 0o600)
	}
	text, _ := os.ReadFile(program + ".time")
	took, _ := time.ParseDuration(string(text))
	return program, took, nil
}

var stanTotal = regexp.MustCompile(`([0-9.e+-]+) seconds \(Total\)`)

// runStan runs as many chains at once as axle has threads. Its time is Stan's own, shared evenly among those.
func (c Config) runStan(ctx context.Context, j Job) (Run, error) {
	dataFile, err := c.writeData(j)
	if err != nil {
		return Run{}, err
	}
	program, compile, err := c.buildStan(ctx, j.Family())
	if err != nil {
		return Run{}, err
	}
	metric, threads := "diag_e", min(runtime.GOMAXPROCS(0), j.Chains)
	if j.Metric != mcmc.Diagonal {
		metric = "dense_e"
	}
	columns, seconds, errs := make([][][]float64, j.Chains), make([]float64, j.Chains), make([]error, j.Chains)
	var workers sync.WaitGroup
	for first := range threads {
		workers.Go(func() {
			for chain := first; chain < j.Chains; chain += threads {
				output := filepath.Join(c.Work, fmt.Sprintf("chain%d.csv", chain))
				errs[chain] = exec.CommandContext(ctx, program, "sample", fmt.Sprint("num_warmup=", j.Warmup), fmt.Sprint("num_samples=", j.Draws),
					"algorithm=hmc", "metric="+metric, fmt.Sprint("id=", chain+1), "random", fmt.Sprint("seed=", j.Seed),
					"data", "file="+dataFile, "output", "refresh=0", "file="+output).Run()
				if errs[chain] == nil {
					columns[chain], seconds[chain], errs[chain] = readStan(output)
				}
			}
		})
	}
	workers.Wait()
	if err := errors.Join(errs...); err != nil {
		return Run{}, fmt.Errorf("running Stan: %w", err)
	}
	r := Run{Compile: compile}
	for _, s := range seconds {
		r.Elapsed += time.Duration(s / float64(threads) * float64(time.Second))
	}
	for i := range columns[0] {
		chains := make([][]float64, j.Chains)
		for chain := range chains {
			chains[chain] = columns[chain][i]
		}
		r.stats = append(r.stats, mcmc.Summarize("", chains))
	}
	return r, nil
}

// readStan returns the parameters' columns of a chain's file, and the seconds that it took.
func readStan(path string) (columns [][]float64, seconds float64, err error) {
	const samplerColumns = 7
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, 0, err
	}
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		fields := strings.Split(strings.TrimSpace(line), ",")[samplerColumns:]
		if columns == nil {
			columns = make([][]float64, len(fields))
			continue
		}
		for i, field := range fields {
			v, err := strconv.ParseFloat(field, 64)
			if err != nil {
				return nil, 0, err
			}
			columns[i] = append(columns[i], v)
		}
	}
	total := stanTotal.FindSubmatch(text)
	if total == nil {
		return nil, 0, fmt.Errorf("%s has no elapsed time", path)
	}
	seconds, err = strconv.ParseFloat(string(total[1]), 64)
	return columns, seconds, err
}
