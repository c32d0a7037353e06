package vulkan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan/spirv"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/fault"
)

// backend is a device.Backend.
type backend struct {
	instance *vk.Instance
	dev      *vk.Device
	info     device.Info
	target   hardware.Target
	options  spirv.Options
	speed    device.Speed
	counters device.Counters

	tensors, tables, staging *arena
	staged                   atomic.Int64 // bytes of staging in use

	queue *queue
	cache *pipelineCache

	mirrors mirrors
	scratch scratch
	clock   clock // of profiles, under the queue's lock
}

func newBackend(
	instance *vk.Instance, p *vk.PhysicalDevice, info device.Info, cfg device.Config, faults vk.Faults,
) (*backend, error) {
	dev, err := p.Open(faults)
	if err != nil {
		return nil, err
	}
	maxSlab := aligned(int(min(info.Memory/16, 256<<20)))
	b := &backend{
		instance: instance, dev: dev, info: info, speed: speedOf(p),
		target: targetOf(p, behaviour{}), options: optionsOf(p, behaviour{}),
		tensors: newArena(dev, tensorSlabs(dev, maxSlab), 8<<20, maxSlab, maxSlab),
		tables:  newArena(dev, mappedSlabs(dev, tableTypes(p)), 2<<20, 2<<20, 2<<20),
		staging: newArena(dev, mappedSlabs(dev, stagingTypes(p)), 1<<20, stagingBytes/2, 2*stagingBytes),
		mirrors: mirrors{replays: make(map[int]*replay)},
	}
	if b.queue, err = newQueue(dev, b.tables, &b.counters); err == nil {
		b.cache, err = openPipelineCache(dev, cfg.CacheDir, info)
	}
	if err != nil {
		b.tables.close()
		dev.Close()
		return nil, err
	}
	return b, nil
}

// Info implements device.Backend.
func (b *backend) Info() device.Info { return b.info }

// Target implements device.Backend.
func (b *backend) Target() *hardware.Target { return &b.target }

// Counters implements device.Backend.
func (b *backend) Counters() *device.Counters {
	b.queue.retireDone() // this adds their timers to DeviceTime
	return &b.counters
}

// Alloc implements device.Backend.
func (b *backend) Alloc(bytes int) (device.Block, error) {
	if err := b.queue.timeline.err(); err != nil {
		return nil, err
	}
	if most := b.dev.MaxBuffer &^ (alignment - 1); uint64(bytes) > most {
		return nil, fault.New(fault.ErrOutOfMemory,
			"%d bytes are more than the device's largest allocation, %d", bytes, most)
	}
	s, err := b.tensors.alloc(bytes)
	if errors.Is(err, fault.ErrOutOfMemory) {
		b.Trim() // which waits for deferred frees
		s, err = b.tensors.alloc(bytes)
	}
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes: %w", bytes, cmp.Or(b.queue.timeline.err(), b.noteLoss(err)))
	}
	return &block{span: s}, nil
}

// Free implements device.Backend.
func (b *backend) Free(freed device.Block) {
	blk, q := freed.(*block), b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.retire(q.timeline.done.Load())
	q.whenDone(blk.serial.Load(), func() {
		b.freeMirror(blk)
		b.tensors.free(blk.span)
	})
}

// Busy implements device.Queuer.
func (b *backend) Busy(blk device.Block) bool {
	return blk.(*block).serial.Load() > b.queue.timeline.done.Load()
}

// Wait implements device.Backend.
func (b *backend) Wait(ctx context.Context) error {
	if err := b.queue.drain(ctx); err != nil {
		return err
	}
	return b.instance.Complaints()
}

// Trim implements device.Backend.
func (b *backend) Trim() {
	_ = b.queue.drain(context.Background()) // a lost device stays lost, and the next call says so
	b.tensors.trim()
	b.staging.trim()
	b.tables.trim()
}

// Close implements device.Backend. It frees everything even if the device is lost.
func (b *backend) Close() error {
	b.mirrors.release()
	_ = b.queue.drain(context.Background()) // nobody is left to read the results
	b.queue.abandon()
	b.cache.close()
	b.tensors.close()
	b.staging.close()
	b.tables.close()
	b.dev.Close()
	return b.instance.Complaints()
}

// noteLoss returns err. If that is ErrDeviceLost, it first marks the device as lost.
func (b *backend) noteLoss(err error) error {
	if errors.Is(err, fault.ErrDeviceLost) {
		b.queue.timeline.fail(err)
	}
	return err
}
