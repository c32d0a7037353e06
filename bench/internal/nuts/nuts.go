// Package nuts runs axle's NUTS beside CmdStan's on a CPU, or NumPyro's on a GPU. The measure is the smallest
// bulk effective sample size per second. Warm-up counts and compilation does not, on both sides.
package nuts

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/posteriordb"
	"github.com/axle/axle/internal/testing/posteriors"
	"github.com/axle/axle/mcmc"
)

//go:embed peers/*.stan peers/*.py
var programs embed.FS

// Config says where the peers and the data are.
type Config struct {
	Posteriors, CmdStan, Python, Work string
	Seeds                             int
}

// Flags returns a Config that the command line fills.
func Flags() *Config {
	c := new(Config)
	flag.StringVar(&c.Posteriors, "posteriors", "", "for NUTS on a CPU, the `folder` with NAME/data.json for each of the eight posteriors from posteriordb")
	flag.StringVar(&c.CmdStan, "cmdstan", os.Getenv("CMDSTAN"), "CmdStan's `folder`")
	flag.StringVar(&c.Python, "python", "python3", "the interpreter that has the peers")
	flag.StringVar(&c.Work, "work", filepath.Join(os.TempDir(), "axle-sampler"), "the `folder` for the sampler's peers' programs, which are built once")
	flag.IntVar(&c.Seeds, "seeds", 3, "runs of each sampler, of which the median counts; no more follow one of over 2 s")
	return c
}

// Job is one posterior, at the size that both sides run it.
type Job struct {
	Name string
	posteriors.Posterior
	mcmc.Options
}

// Run is what one side made of a job.
type Run struct {
	stats            []mcmc.Stat // of the parameters, in the model's order
	Elapsed, Compile time.Duration
	Metric           mcmc.Metric
}

// Rate is the measure.
func (r Run) Rate() float64 { return r.ESS() / r.Elapsed.Seconds() }

// ESS is the smallest bulk effective sample size.
func (r Run) ESS() float64 {
	least := math.Inf(1)
	for _, s := range r.stats {
		least = min(least, s.ESSBulk)
	}
	return least
}

// OnCPU reports whether the peer is CmdStan.
func OnCPU(d *axle.Device) bool { return strings.HasPrefix(d.Info().Spec, "cpu") }

// Jobs returns those that suit a device. The first is the eight schools.
func (c Config) Jobs(d *axle.Device) (all []Job, err error) {
	if !OnCPU(d) {
		return GPUJobs(), nil
	}
	for _, name := range posteriors.Names {
		p, err := posteriors.Load(c.Posteriors, name)
		if err != nil {
			return nil, fmt.Errorf("%w; see -posteriors", err)
		}
		short, _, _ := strings.Cut(name, "-")
		all = append(all, Job{short, p, mcmc.Options{Chains: 4, Warmup: 1000, Draws: 1000}})
	}
	return all, nil
}

// GPUJobs returns those of every other device.
func GPUJobs() []Job {
	return []Job{
		{"eight schools, 4096 chains", posteriors.EightSchools, mcmc.Options{Chains: 4096, Warmup: 500, Draws: 500}},
		{"regression 4000x8, 1024 chains", posteriors.Simulated(4000, 8), mcmc.Options{Chains: 1024, Warmup: 500, Draws: 500}},
	}
}

// Row is the name of the job's row in the results.
func (j Job) Row() string { return "NUTS on " + j.Name }

// RealJobs returns a GPU's jobs from posteriordb: an item-response model, and a hierarchical one on 919 rows and on 12,573.
func RealJobs(db posteriordb.Database) (all []Job, err error) {
	const radon = "-radon_variable_intercept_slope_noncentered"
	for _, name := range []string{"radon_mn" + radon, "irt_2pl-irt_2pl", "radon_all" + radon} {
		p, err := FromDatabase(db, name)
		if err != nil {
			return nil, err
		}
		short, _, _ := strings.Cut(name, "-")
		all = append(all, Job{short + ", 1024 chains", p, mcmc.Options{Chains: 1024, Warmup: 500, Draws: 500}})
	}
	return all, nil
}

// FromDatabase returns one of package posteriordb's models, with any of the database's data that suit it.
func FromDatabase(db posteriordb.Database, name string) (_ posteriors.Posterior, err error) {
	_, model, _ := strings.Cut(name, "-")
	at := slices.IndexFunc(posteriordb.All, func(p posteriordb.Posterior) bool { return strings.HasSuffix(p.Name, "-"+model) })
	if at < 0 {
		return nil, fmt.Errorf("there is no model for %s", name)
	}
	p := &stored{posterior: posteriordb.All[at], family: model}
	p.posterior.Name = name
	p.data, p.RawMessage, err = db.Data(p.posterior)
	return p, err
}

// stored is a posterior whose JSON is the database's.
type stored struct {
	json.RawMessage
	posterior posteriordb.Posterior
	family    string
	data      posteriordb.Arrays
}

func (p *stored) Family() string                  { return p.family }
func (p *stored) Model(d *axle.Device) mcmc.Model { return p.posterior.Model(d, p.data) }

// Axle runs a job with axle's defaults.
func (c Config) Axle(ctx context.Context, d *axle.Device, j Job) (Run, error) {
	return c.median(j, func(j Job) (Run, error) { return runAxle(ctx, d, j) })
}

// Peer runs a job in the device's peer with the given metric, and fails unless its means agree with ours.
func (c Config) Peer(ctx context.Context, d *axle.Device, j Job, metric mcmc.Metric, ours Run) (Run, error) {
	peer := c.runNumPyro
	if OnCPU(d) {
		peer = c.runStan
	}
	j.Metric = metric
	theirs, err := c.median(j, func(j Job) (Run, error) { return peer(ctx, j) })
	if err != nil {
		return theirs, err
	}
	return theirs, Agree(ours, theirs)
}

// writeData returns the path of a file with the job's data.
func (c Config) writeData(j Job) (string, error) {
	text, err := json.Marshal(j.Posterior)
	if err != nil {
		return "", err
	}
	path := filepath.Join(c.Work, j.Name+".json")
	return path, errors.Join(os.MkdirAll(c.Work, 0o700), os.WriteFile(path, text, 0o600))
}

// median runs a job with several seeds. The compile time is that of the first.
func (c Config) median(j Job, once func(Job) (Run, error)) (Run, error) {
	var runs []Run
	for j.Seed = 1; len(runs) == 0 || len(runs) < c.Seeds && runs[0].Elapsed < 2*time.Second; j.Seed++ {
		r, err := once(j)
		if err != nil {
			return r, err
		}
		runs = append(runs, r)
	}
	compile := runs[0].Compile
	slices.SortFunc(runs, func(x, y Run) int { return int(math.Copysign(1, x.Rate()-y.Rate())) })
	runs[len(runs)/2].Compile = compile
	return runs[len(runs)/2], nil
}

// Agree fails unless the means of axle's run and of a peer's agree.
func Agree(own, peer Run) error {
	ours, theirs := own.stats, peer.stats
	if len(ours) != len(theirs) {
		return fmt.Errorf("axle has %d parameters and the peer %d", len(ours), len(theirs))
	}
	for i, s := range ours {
		// With millions of draws, the bias that a few divergences leave is larger than the Monte Carlo error.
		if allowed := 5*math.Hypot(s.MCSE, theirs[i].MCSE) + s.SD/100; !(math.Abs(s.Mean-theirs[i].Mean) <= allowed) {
			return fmt.Errorf("the means of %s differ: %v and the peer's %v", s.Name, s.Mean, theirs[i].Mean)
		}
	}
	return nil
}

func runAxle(ctx context.Context, d *axle.Device, j Job) (Run, error) {
	m := j.Model(d)
	m.Derived = nil
	d.ResetStats()
	began := time.Now()
	r, err := mcmc.Sample(ctx, d, m, j.Options)
	if err != nil {
		return Run{}, err
	}
	elapsed, compile := time.Since(began), d.Stats().CompileTime
	return Run{r.Summary(), elapsed - compile, compile, r.Metric}, nil
}

// install copies one of the peers' programs to the work folder, unless it is there already, and returns its path.
func (c Config) install(name string) (string, error) {
	text, err := programs.ReadFile("peers/" + name)
	path := filepath.Join(c.Work, name)
	if old, _ := os.ReadFile(path); err != nil || string(old) == string(text) {
		return path, err
	}
	return path, os.WriteFile(path, text, 0o600)
}
