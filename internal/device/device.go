// Package device is the contract between axle and a device, and the parts that drivers share:
// the buffer pool, the caches, the counters, and a Device for any Backend that runs kernel IR.
package device

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// Device runs graphs. Its methods are safe for concurrent use, except that Close is called once,
// after every other call has returned, and that nothing is called after it.
//
// Upload and Launch may return before their work is done. Work takes effect in the order of the calls,
// as far as any result can tell, and a buffer may be freed as soon as the last call that uses it returns.
// Errors carry a kind from package fault, and leave the device usable unless that is ErrDeviceLost.
type Device interface {
	Info() Info

	// Upload copies data, which it does not keep, to a new buffer. Packed dtypes arrive as Uint8 vectors.
	Upload(dt dtype.T, shape []int, data []byte) (Buffer, error)

	// Download fills every Dst, with one wait for them all. After it returns it writes to none.
	Download(ctx context.Context, reads []Read) error

	// Free gives a buffer back. It does not block on the device.
	Free(b Buffer)

	// Compile prepares a graph that has been through graph.Lower. It may stop early with ctx's error.
	Compile(ctx context.Context, g *graph.Graph) (Program, error)

	// Launch runs p and stores a new buffer in each element of out. An input has its Param's dtype and
	// number of elements, but may have been made with another shape.
	//
	// spare is nil, or says which inputs the caller donates: it will free them next. Launch may overwrite those and
	// return one as an output, which the caller then does not free. If Launch fails, every input is intact, unless the
	// device is lost; so if it overwrites one, it ignores ctx. Long work therefore does so only if memory is short.
	Launch(ctx context.Context, p Program, in []Buffer, spare []bool, out []Buffer) error

	// Wait returns when the given buffers hold their results.
	Wait(ctx context.Context, bufs []Buffer) error

	// Trim gives pooled memory back to the system.
	Trim()

	// Stats reads the counters, and then zeroes the cumulative ones if reset is set.
	Stats(reset bool) Stats

	// Close waits for queued work and frees everything, live buffers and programs too.
	Close() error
}

// Buffer is a tensor's storage, a pointer to a type of the driver's own. It may be empty.
type Buffer any

// Program is a compiled graph.
type Program interface {
	// Release is called once, when no Launch of the program is being called. Its work may still be queued.
	Release()
}

// Brief is a Program that can say whether its launches return so soon that they need not be cancellable.
type Brief interface{ Brief() bool }

// Prepacker is a Device whose programs prepack weights: they compute once, and cache, what depends only on their
// constant Params.
type Prepacker interface {
	// DropPrepacked frees all prepacked weights, once the launches that are using them have returned, and reports
	// whether there were any. A program prepacks again when it is next launched.
	DropPrepacked() bool

	// CompileNoPrepack is Compile for a program that caches nothing, and so needs less memory and more time.
	CompileNoPrepack(ctx context.Context, g *graph.Graph) (Program, error)
}

// Prepacking is a Program of a Prepacker, which can say whether it has anything to prepack.
type Prepacking interface{ Prepacks() bool }

// CacheSaver is a Device, or a Backend, that keeps a cache on disk.
type CacheSaver interface {
	// SaveCache writes what it has not written yet, and reports if anything is missing because a write failed.
	SaveCache() error
}

// Read asks for len(Dst) bytes of a buffer, from Offset on.
type Read struct {
	Src    Buffer
	Offset int
	Dst    []byte
}

// Importer is a Device whose buffers are host memory, which it can share.
type Importer interface {
	// Import makes a buffer of data without copying it, or reports that its alignment does not allow that.
	// The buffer is never written to or pooled; release is called once when it is freed or the device closes.
	Import(data []byte, release func()) (b Buffer, ok bool)

	// Export returns b's memory, which is outside the Go heap unless imported from it. It stays valid and
	// unchanged until release is called, even if b is freed or the device closed before that.
	Export(b Buffer) (data []byte, release func())

	// Allocate returns a new buffer from the pool. The caller fills it, through Export, before any other use.
	Allocate(bytes int) (Buffer, error)
}

// Copier is a Device that can take buffers from some others without passing them through Go.
type Copier interface {
	// CopyFrom makes a new buffer of b, which belongs to from and may be freed when it returns.
	// If ok is false there is no direct way, and nothing was done.
	CopyFrom(from Device, b Buffer) (copied Buffer, ok bool, err error)
}

// Config holds the options of Open.
type Config struct {
	MemoryLimit int64        // bytes; zero is the device's own
	CacheDir    string       // empty: nothing is cached on disk
	Threads     int          // zero follows GOMAXPROCS
	Logger      *slog.Logger // never nil

	PluginPath    string
	PluginOptions map[string]any

	// Guard puts a pattern or an inaccessible page after every buffer, to catch out-of-bounds accesses.
	Guard bool
}

// Info describes a device.
type Info struct {
	Spec, Name, UUID string
	Driver           string // name and version
	Memory           int64  // bytes; zero if unknown
	MaxAllocation    int64
	DTypes           []dtype.T
	Features         []string
	GPU              bool // real graphics hardware, not a software driver
	Discrete         bool
	Threads          int  // a CPU's Config.Threads
	FlushesTiny      bool // float32 subnormals may become zero

	// Problem, in a listing, says why the device cannot be opened and how to get it.
	Problem error
}

// UUID formats a GPU's as its maker's tools do.
func UUID(id [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// Stats has the fields of axle.Stats, which documents them.
type Stats struct {
	Launches, Compiles, Submits int64

	BuffersLive, BytesLive, BytesPeak int64

	Uploads, Downloads, BytesUploaded, BytesDownloaded int64

	PoolHits, PoolMisses, PoolFrees, PoolClasses, BytesPooled int64

	CompileTime, RecordTime, SubmitTime, WaitTime, DeviceTime time.Duration
}
