package device

import (
	"context"
	"time"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
)

// Backend is hardware that runs kernel IR: an allocator, a code generator and a launcher.
// NewPlanned makes a Device of one, adding planning, pooling, the memory limit and the kernel cache.
// The rules on concurrency, order and errors are those of Device.
//
// Because work takes effect in order, a Block may be given to new work while queued work still uses it.
// Only Free, and the Release methods, have to hold back until the device is done with their object.
type Backend interface {
	Info() Info
	Target() *hardware.Target

	// Alloc returns at least one byte, aligned to 64 or more. It fails with ErrOutOfMemory.
	Alloc(bytes int) (Block, error)
	Free(b Block)

	Write(dst Block, offset int, data []byte) error
	Read(ctx context.Context, reads []Read) error // each Src is a Block

	// Compile takes a kernel with no transcendentals. It is called from several goroutines at once.
	Compile(k *kernel.Kernel) (Code, error)

	// Prepare does what can be done once for a series of steps. code[i] is nil for a copy, and
	// outlives the Replay. sizes, which it may keep, gives each slot's bytes.
	Prepare(steps []plan.Step, code []Code, sizes []int) (Replay, error)

	// Run starts the steps on the given slots, which it does not keep; an empty slot is nil.
	// It may stop early with ctx's error.
	Run(ctx context.Context, r Replay, slots []Block) error

	// Wait returns when all work given so far is done.
	Wait(ctx context.Context) error

	// Counters is where the backend adds Submits and the record, submit, wait and device times.
	// The planned device counts the rest there.
	Counters() *Counters

	// Trim frees what the backend itself pools.
	Trim()

	// Close is called after every Block has been freed, and every Code and Replay released.
	Close() error
}

// Block is device memory, a pointer to a type of the backend's own.
type Block any

// Code is a compiled kernel.
type Code interface{ Release() }

// Replay is a prepared series of steps, which may run many times at once.
type Replay interface{ Release() }

// Estimator is a Replay that can estimate how long a run takes.
type Estimator interface{ Estimate() time.Duration }

// Provider is a Replay that can find memory for small temporaries more cheaply than the pool.
type Provider interface {
	// Provide is called at most once, before any run. If it returns true, every run is given nil for those slots,
	// and need not find in them what an earlier run left.
	Provide(slots []int) bool
}

// Queuer is an asynchronous Backend, which can say whether queued work still uses a Block. Idle Blocks are better: it
// can write to them at once, and work on them need not wait for other work.
type Queuer interface{ Busy(b Block) bool }

// HostBackend is a Backend whose Blocks are host memory and whose work is done when Run returns.
// Its Device is an Importer. Under Config.Guard it guards its own Blocks.
type HostBackend interface {
	Backend

	// Fit makes b exactly the given size, which is at most what Alloc was asked for. It loses the contents.
	Fit(b Block, bytes int)

	// Wrap makes a Block of foreign memory if its alignment allows that. The Block is never freed.
	Wrap(data []byte) (b Block, ok bool)

	Bytes(b Block) []byte
}
