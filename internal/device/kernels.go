package device

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lru"
	"github.com/axle/axle/internal/multicore"
)

const cachedKernels = 1024

// compiled is a kernel's code, shared by the cache and by programs.
type compiled struct {
	refs atomic.Int32
	once sync.Once
	code Code
	err  error
}

func (c *compiled) release() {
	if c != nil && c.refs.Add(-1) == 0 && c.err == nil && c.code != nil {
		c.code.Release()
	}
}

// kernelCache compiles each kernel once, however many callers ask for it at a time.
type kernelCache struct {
	backend Backend
	debug   io.Writer // nil unless kernels are to be printed

	mu      sync.Mutex
	entries *lru.Cache[kernel.Key, *compiled]
}

func newKernelCache(b Backend, debug io.Writer) *kernelCache {
	return &kernelCache{
		backend: b, debug: debug,
		entries: lru.New(cachedKernels, func(_ kernel.Key, c *compiled) { c.release() }),
	}
}

// acquire returns a reference to the code of each step, or nil for a copy. Once ctx is done it begins no
// more kernels, and those that are finished stay in the cache.
func (kc *kernelCache) acquire(ctx context.Context, steps []plan.Step) ([]*compiled, error) {
	all, keys := make([]*compiled, len(steps)), make([]kernel.Key, len(steps))
	var fresh []int
	hashed := make(map[*kernel.Kernel]int) // repeated layers have the very same kernels
	for i, s := range steps {
		if s.Kernel == nil {
			continue
		}
		if earlier, ok := hashed[s.Kernel]; ok {
			keys[i] = keys[earlier]
		} else {
			keys[i], hashed[s.Kernel] = s.Kernel.Key(), i
		}
		var known bool
		if all[i], known = kc.entry(keys[i]); !known {
			fresh = append(fresh, i)
		}
	}
	multicore.Each(len(fresh), func(j int) {
		if ctx.Err() == nil {
			kc.compile(all[fresh[j]], steps[fresh[j]].Kernel)
		}
	})

	var err error
	for i, c := range all {
		if c == nil || ctx.Err() != nil {
			continue
		}
		// This waits for a kernel that another caller is compiling.
		if kc.compile(c, steps[i].Kernel); c.err != nil {
			err = cmp.Or(err, c.err)
			kc.forget(keys[i], c)
		}
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		releaseAll(all)
		return nil, err
	}
	return all, nil
}

func releaseAll(all []*compiled) {
	for _, c := range all {
		c.release()
	}
}

func (kc *kernelCache) entry(key kernel.Key) (c *compiled, known bool) {
	kc.mu.Lock()
	defer kc.mu.Unlock()
	if c, known = kc.entries.Get(key); !known {
		c = &compiled{}
		c.refs.Store(1)
		kc.entries.Put(key, c)
	}
	c.refs.Add(1)
	return c, known
}

// forget drops a failure, whose cause may pass.
func (kc *kernelCache) forget(key kernel.Key, c *compiled) {
	kc.mu.Lock()
	defer kc.mu.Unlock()
	if present, _ := kc.entries.Get(key); present == c {
		kc.entries.Remove(key)
	}
}

func (kc *kernelCache) compile(c *compiled, k *kernel.Kernel) {
	c.once.Do(func() {
		defer fault.ReportBug(&c.err, "compiling kernel "+k.Name)
		if kc.debug != nil {
			_, _ = fmt.Fprintln(kc.debug, kernel.Optimise(k))
		}
		kc.backend.Counters().Compiles.Add(1)
		c.code, c.err = kc.backend.Compile(mathlib.Lower(k, kc.backend.Target()))
	})
}
