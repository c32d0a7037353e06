package cuda

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// backend implements device.Backend.
type backend struct {
	info     device.Info
	target   *hardware.Target
	arch     ptx.Arch
	early    bool // kernels start by programmatic dependent launch
	speed    device.Speed
	counters device.Counters

	*queue
	released released
	copier   copier
	staging  staging
	clock    clock

	round  round
	shared sharing

	// launching is held while a segment or a round is queued, so that no other changes its table in between.
	launching                sync.Mutex
	addresses, arrays, words []uint64 // scratch
}

// maxTensorFloat64Slowdown tells the GPUs whose tensor cores are fast at float64.
const maxTensorFloat64Slowdown = 2

func newBackend(driver *cu.Driver, d *cu.Device, info device.Info, cfg device.Config) (*backend, error) {
	primary, err := driver.Retain(d)
	if err != nil && !errors.Is(err, fault.ErrOutOfMemory) && !errors.Is(err, fault.ErrDeviceLost) {
		return nil, fault.New(fault.ErrUnavailable, "%s; another process may have it to itself", err.Error())
	} else if err != nil {
		return nil, err
	}
	stream, err := primary.NewStream()
	if err != nil {
		return nil, errors.Join(err, primary.Release())
	}
	arch := ptx.ArchFor(d.Major, d.Minor, driver.Version)
	b := &backend{
		info: info, target: ptx.Target(arch, d.Multiprocessors), arch: arch, early: arch >= ptx.Hopper && driver.HasEarlyLaunch(),
	}
	b.target.Costs.Float64Slowdown = max(d.Float64Slowdown, 1)
	if p := b.target.Pipelines; p != nil {
		p.SetSharedBytes(d.SharedBytes)
		if d.Float64Slowdown > maxTensorFloat64Slowdown {
			p.Products = slices.DeleteFunc(p.Products, func(k hardware.ProductKind) bool { return k.Type == dtype.Float64 })
		}
	}
	b.speed = device.SpeedOf(d.Multiprocessors, b.target.Costs.Float64Slowdown)
	b.queue = newQueue(stream, &b.counters)
	b.staging.init()
	b.shared = sharing{driver: driver, ordinal: d.Ordinal}
	return b, nil
}

func (b *backend) Info() device.Info          { return b.info }
func (b *backend) Target() *hardware.Target   { return b.target }
func (b *backend) Counters() *device.Counters { return &b.counters }

// block is a device.Block.
type block struct {
	address cu.Pointer
	device.Marks
}

func addressOf(b device.Block) cu.Pointer { return b.(*block).address }

func (b *backend) Alloc(bytes int) (device.Block, error) {
	if err := b.err(); err != nil {
		return nil, err
	}
	address, err := b.stream.Alloc(max(bytes, 1))
	if errors.Is(err, fault.ErrOutOfMemory) {
		return nil, fault.New(fault.ErrOutOfMemory, "%s has no room for %d more bytes (%s)", b.info.Name, bytes, err.Error())
	} else if err != nil {
		return nil, b.fail(err)
	}
	return &block{address: address}, nil
}

func (b *backend) Free(blk device.Block) {
	b.flush()
	b.check(b.stream.Free(addressOf(blk)))
}

func (b *backend) Wait(ctx context.Context) error {
	b.flush()
	if b.isIdle() {
		return nil
	}
	f, err := b.newFence(nil)
	if err != nil {
		return err
	}
	return b.wait(ctx, f)
}

func (b *backend) Trim() {
	b.flush()
	b.unload(1)
	b.trimStaging()
	b.trimDriverPool()
}

func (b *backend) trimDriverPool() {
	b.check(b.stream.Synchronize()) // at which the driver learns that the frees are done
	b.check(b.stream.TrimPool())
}

// Close frees everything, even if the device is lost.
func (b *backend) Close() error {
	b.closeRound()
	if b.copier.code != nil {
		b.copier.code.Release()
	}
	b.Trim()
	b.drain()
	b.clock.close(b.queue)
	b.check(b.stream.Destroy())
	return b.stream.Release()
}
