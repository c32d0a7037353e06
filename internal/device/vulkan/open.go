// Package vulkan runs kernels on any device with Vulkan 1.2.
//
// Work from every goroutine joins one open batch, which is submitted when somebody waits for it or when it holds
// enough to keep the device busy. Batches are numbered, and a timeline semaphore counts those that are done,
// so one number says when a result can be read or a resource reused.
package vulkan

import (
	"fmt"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/fault"
)

// List describes every device in the loader's order, or has one entry that says why there is none.
func List() []device.Info {
	instance, err := vk.Load()
	if err != nil {
		return []device.Info{{Spec: "vulkan", Problem: err}}
	}
	infos := make([]device.Info, len(instance.Devices))
	for i := range infos {
		infos[i] = describe(instance, i)
	}
	return infos
}

// Open opens the device with the given place in List, or the best one if index is negative.
func Open(index int, cfg device.Config) (device.Device, error) {
	b, err := open(index, cfg, nil)
	if err != nil {
		return nil, err
	}
	if err := b.adapt(); err != nil {
		_ = b.Close() // the first failure says more
		return nil, fmt.Errorf("opening %s: %w", b.info.Name, err)
	}
	cfg.Logger.Debug("opened a Vulkan device",
		"name", b.info.Name, "driver", b.info.Driver, "features", b.info.Features,
		"fused multiply-add", b.target.FusedFMA)
	return device.NewPlanned(b, cfg), nil
}

// open returns a backend that has run nothing yet.
func open(index int, cfg device.Config, faults vk.Faults) (*backend, error) {
	instance, err := vk.Load()
	if err != nil {
		return nil, err
	}
	if index < 0 {
		index = best(List())
	}
	if last := len(instance.Devices) - 1; index > last {
		return nil, fault.New(fault.ErrUnavailable,
			`the last Vulkan device is vulkan:%d; "axle devices" lists them`, last)
	}
	physical := instance.Devices[index]
	if physical.Problem != nil {
		return nil, physical.Problem
	}
	info := describe(instance, index)
	b, err := newBackend(instance, physical, info, cfg, faults)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", info.Name, err)
	}
	return b, nil
}

// best prefers a usable device, then a discrete one, then any hardware, and then the first.
func best(infos []device.Info) (index int) {
	rank := func(info device.Info) int {
		switch {
		case info.Problem != nil:
			return 0
		case info.Discrete:
			return 3
		case info.GPU:
			return 2
		}
		return 1
	}
	for i, info := range infos {
		if rank(info) > rank(infos[index]) {
			index = i
		}
	}
	return index
}
