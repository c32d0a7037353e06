package device

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/compile/verify"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// Planned is a Device that runs plans.
type Planned interface {
	Device

	// Load is the second half of Compile, for a plan that the caller has made.
	Load(p *plan.Plan) (Program, error)

	// Target is what such a plan must be made for.
	Target() *hardware.Target
}

type planned struct {
	backend   Backend
	host      HostBackend // the backend, if it is one
	info      Info
	counters  *Counters
	pool      *pool
	kernels   *kernelCache
	debug     io.Writer // nil unless plans are to be printed
	options   compile.Options
	tuner     *tuner // nil if it does not tune
	frames    sync.Pool
	prepacked prepackCache

	observers observers

	// holders counts the device itself until Close, and each export. The last one to be released closes the backend.
	holders atomic.Int64

	mu       sync.Mutex
	programs map[*program]struct{}
}

// NewPlanned makes a Device of a Backend, which it then owns. Its Info gives the memory limit as Memory.
func NewPlanned(b Backend, cfg Config) Planned {
	d := &planned{backend: b, info: b.Info(), counters: b.Counters(), programs: map[*program]struct{}{}}
	d.host, _ = b.(HostBackend)
	d.holders.Store(1)
	d.prepacked.byKey = make(map[contentKey]*prepackedBuffer)
	d.frames.New = newFrame
	for _, n := range []*int64{&d.info.Memory, &d.info.MaxAllocation} {
		if cfg.MemoryLimit > 0 && (*n <= 0 || *n > cfg.MemoryLimit) {
			*n = cfg.MemoryLimit
		}
	}
	if v := os.Getenv("AXLE_DEBUG"); v != "" && v != "0" {
		d.debug = os.Stderr
	}
	padding := 0
	if cfg.Guard && d.host == nil {
		padding = len(guardPattern)
	}
	d.pool = newPool(b, d.info, padding)
	d.kernels = newKernelCache(b, d.debug)
	d.pool.strict = cfg.Guard || cfg.MemoryLimit > 0
	d.options = d.planOptions(cfg)
	d.options.Memo = schedule.NewMemo()
	if d.host != nil {
		return importer{d}
	}
	if sharing, ok := b.(SharingBackend); ok {
		return &sharer{planned: d, sharing: sharing}
	}
	return d
}

func (d *planned) Info() Info { return d.info }

func (d *planned) Target() *hardware.Target { return d.backend.Target() }

// mostPoisoned bounds the bytes of a new buffer that are filled with NaNs under verification.
const mostPoisoned = 16 << 20

// allocate returns a buffer for kernels to write.
func (d *planned) allocate(bytes int) (*buffer, error) {
	b, err := d.take(bytes, false)
	if verify.Enabled && err == nil && d.host != nil && bytes > 0 {
		verify.Poison(d.host.Bytes(b.block)[:min(bytes, mostPoisoned)])
	}
	return b, err
}

func (d *planned) take(bytes int, upload bool) (*buffer, error) {
	b, err := d.pool.take(bytes, upload)
	if err != nil && d.awaitLoans(err) {
		b, err = d.pool.take(bytes, upload)
	}
	switch {
	case err != nil || bytes == 0:
	case d.host != nil:
		d.host.Fit(b.block, bytes)
	case d.pool.padding > 0:
		return d.write(b, bytes, guardPattern)
	}
	return b, err
}

// write fills part of a new buffer, and gives the buffer back if that fails.
func (d *planned) write(b *buffer, offset int, data []byte) (*buffer, error) {
	if len(data) > 0 {
		if err := d.backend.Write(b.block, offset, data); err != nil {
			d.pool.give(b)
			return nil, err
		}
	}
	return b, nil
}

func (d *planned) Upload(_ dtype.T, _ []int, data []byte) (Buffer, error) {
	b, err := d.take(len(data), true)
	if err == nil {
		b, err = d.write(b, 0, data)
	}
	if err != nil {
		return nil, err
	}
	d.counters.Uploads.Add(1)
	d.counters.BytesUploaded.Add(int64(len(data)))
	return b, nil
}

func (d *planned) Download(ctx context.Context, reads []Read) error {
	f := d.frames.Get().(*frame)
	defer d.putFrame(f)
	total := 0
	for _, r := range reads {
		b := r.Src.(*buffer)
		if r.Offset < 0 || len(r.Dst) > b.bytes-r.Offset {
			return fault.New(fault.ErrIndex,
				"%d bytes at %d are outside a buffer of %d", len(r.Dst), r.Offset, b.bytes)
		}
		if len(r.Dst) > 0 {
			f.reads = append(f.reads, Read{Src: b.block, Offset: r.Offset, Dst: r.Dst})
			total += len(r.Dst)
		}
	}
	if total > 0 {
		if err := d.backend.Read(ctx, f.reads); err != nil {
			return err
		}
	}
	d.counters.Downloads.Add(int64(len(reads)))
	d.counters.BytesDownloaded.Add(int64(total))
	return nil
}

func (d *planned) Free(b Buffer) { d.pool.give(b.(*buffer)) }

func (d *planned) Compile(ctx context.Context, g *graph.Graph) (Program, error) {
	return d.build(ctx, g, d.options)
}

func (d *planned) CompileNoPrepack(ctx context.Context, g *graph.Graph) (Program, error) {
	options := d.options
	options.NoPrepack = true
	return d.build(ctx, g, options)
}

func (d *planned) build(ctx context.Context, g *graph.Graph, options compile.Options) (_ Program, err error) {
	defer func(start time.Time) { d.counters.CompileTime.Add(int64(time.Since(start))) }(time.Now())
	defer fault.ReportBug(&err, "planning")
	p, host, err := compile.Compile(ctx, g, d.backend.Target(), options)
	switch {
	case err != nil:
		return nil, err
	case host != nil:
		d.print(host)
		return d.loadHostProgram(ctx, host)
	}
	d.print(p)
	return d.load(ctx, p)
}

func (d *planned) print(plan fmt.Stringer) {
	if d.debug != nil {
		_, _ = fmt.Fprintln(d.debug, plan)
	}
}

func (d *planned) Wait(ctx context.Context, _ []Buffer) error { return d.backend.Wait(ctx) }

func (d *planned) Trim() { d.pool.trim() }

func (d *planned) SaveCache() error {
	if b, ok := d.backend.(CacheSaver); ok {
		if err := b.SaveCache(); err != nil {
			return err
		}
	}
	if d.tuner == nil {
		return nil
	}
	return d.tuner.disk.Flush()
}

func (d *planned) Stats(reset bool) Stats {
	s := d.backend.Counters().Read(reset)
	d.pool.read(&s, reset)
	return s
}

func (d *planned) Close() error {
	err := d.backend.Wait(context.Background())
	if errors.Is(err, fault.ErrDeviceLost) {
		err = nil // that has been reported, and does not keep anything from being freed
	}
	for _, p := range slices.Collect(maps.Keys(d.programs)) {
		p.Release()
	}
	d.kernels.entries.Clear()
	d.pool.close()
	return errors.Join(err, d.releaseBackend())
}

func (d *planned) releaseBackend() error {
	if d.holders.Add(-1) > 0 {
		return nil
	}
	return d.backend.Close()
}

// importer is a planned device on a HostBackend.
type importer struct{ *planned }

func (d importer) Import(data []byte, release func()) (Buffer, bool) {
	var block Block
	if len(data) > 0 {
		var ok bool
		if block, ok = d.host.Wrap(data); !ok {
			return nil, false
		}
	}
	if release == nil {
		release = func() {}
	}
	return d.pool.adopt(block, len(data), release), true
}

func (d importer) Allocate(bytes int) (Buffer, error) { return d.take(bytes, true) }

func (d importer) Export(buf Buffer) (data []byte, release func()) {
	b := buf.(*buffer)
	if b.bytes > 0 {
		data = d.host.Bytes(b.block)
	}
	return data, d.export(b)
}

// export keeps b's memory, and the backend, until release is called.
func (d *planned) export(b *buffer) (release func()) {
	d.holders.Add(1)
	d.pool.pin(b)
	return sync.OnceFunc(func() {
		d.pool.unpin(b)
		_ = d.releaseBackend() // Close has already returned, so nobody can take the error
	})
}
