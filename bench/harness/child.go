package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/axle/axle"
)

// In a process that a comparison started, one of these variables holds a device's spec.
const (
	childVariable       = "AXLE_BENCH_CHILD"
	firstResultVariable = "AXLE_BENCH_FIRST_RESULT"
)

// Child is axle in another process of this program. That process is replaced after any failure,
// since a kernel that faults or never ends takes the whole of a process's GPU with it.
// As a Peer, it sets one of axle's devices beside another.
type Child struct {
	spec    string
	process *Process // nil until it is needed
	failed  sync.Map // the error of each *Workload that Precompile could not run
}

// NewChild returns a Child for the device of the given spec.
func NewChild(spec string) *Child { return &Child{spec: spec} }

type childRequest struct {
	Workload *Workload
	Method   Method
	Profile  bool
}

// Name implements Peer.
func (c *Child) Name() string { return "axle on " + c.spec }

// Measure implements Peer.
func (c *Child) Measure(ctx context.Context, w *Workload, m Method) ([]Result, error) {
	r, err := c.measure(ctx, w, m, false)
	return []Result{r}, err
}

func (c *Child) measure(ctx context.Context, w *Workload, m Method, profile bool) (r Result, err error) {
	if failure, ok := c.failed.Load(w); ok {
		return r, failure.(error)
	}
	if c.process == nil {
		self, err := os.Executable()
		if err != nil {
			return r, err
		}
		if c.process, err = StartProcess(ctx, []string{self}, []string{childVariable + "=" + c.spec}); err != nil {
			return r, err
		}
	}
	if err := c.process.Ask(ctx, childRequest{w, m, profile}, &r); err != nil {
		c.process = nil
		return r, err
	}
	if r.Error != "" {
		return r, errors.Join(errors.New(r.Error), c.Close())
	}
	return r, nil
}

// Close ends the process.
func (c *Child) Close() error {
	if c.process != nil {
		c.process.Close()
		c.process = nil
	}
	return nil
}

// Precompile fills axle's cache on disk by running the suite, untimed, in some processes at once. It needs a Child.
// A workload that fails is reported when its turn comes.
func (c *Comparison) Precompile(ctx context.Context, suite []*Workload, workers int) {
	pending := make(chan *Workload, len(suite))
	for _, w := range suite {
		if w.Rows == nil {
			pending <- w
		}
	}
	close(pending)
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			child := NewChild(c.Child.spec)
			defer child.Close()
			for w := range pending {
				if w.ModelReady() != nil {
					continue
				}
				once := new(*w)
				once.Calls = 1 // which spares the memory of the others' inputs
				limited, cancel := c.Limited(ctx)
				if _, err := child.measure(limited, once, Method{}, false); err != nil {
					c.Child.failed.Store(w, fmt.Errorf("while precompiling: %w", err))
				}
				cancel()
			}
		})
	}
	all.Wait()
}

// ServeIfChild does the work of a process that a comparison started, and exits.
// In any other process it returns at once. A program that runs a comparison must call it first.
func ServeIfChild() {
	for variable, serve := range map[string]func(context.Context, string) error{
		childVariable: serveWorkloads, firstResultVariable: serveFirstResult,
	} {
		spec := os.Getenv(variable)
		if spec == "" {
			continue
		}
		if err := serve(context.Background(), spec); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// serveWorkloads answers a Child's requests until its input ends or one fails.
func serveWorkloads(ctx context.Context, spec string) error {
	dev, err := axle.Open(spec)
	if err != nil {
		return err
	}
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	if err := replies.Encode("axle"); err != nil {
		return err
	}
	for {
		var request childRequest
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return dev.Close()
		} else if err != nil {
			return err
		}
		r, err := Measure(ctx, dev, request.Workload, request.Method, request.Profile)
		if i := slices.IndexFunc(r.Outputs, func(d Digest) bool { return !(d.Norm <= math.MaxFloat64) }); i >= 0 {
			err = fmt.Errorf("output %d has a NaN or an infinity", i) // which JSON cannot hold
		}
		if err != nil {
			return replies.Encode(Result{Error: err.Error()})
		}
		if err := replies.Encode(r); err != nil {
			return err
		}
	}
}
