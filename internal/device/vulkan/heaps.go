package vulkan

import (
	"errors"
	"slices"

	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/fault"
)

const (
	local    = vk.MemoryPropertyDeviceLocal
	mappable = vk.MemoryPropertyHostVisible | vk.MemoryPropertyHostCoherent
	cached   = vk.MemoryPropertyHostCached
)

// memoryTypes lists the types that have exactly the given properties, in the order given.
func memoryTypes(p *vk.PhysicalDevice, properties ...uint32) (types []uint32) {
	for _, want := range properties {
		for i := range p.Memory.MemoryTypeCount {
			if p.Memory.MemoryTypes[i].PropertyFlags == want {
				types = append(types, i)
			}
		}
	}
	return types
}

// tensorTypes lists the memory types for tensors. A discrete GPU uses only device-local memory. Other devices have
// unified memory, of which the part called local may be small, so they use any.
func tensorTypes(p *vk.PhysicalDevice) []uint32 {
	types := memoryTypes(p, local, local|mappable, local|mappable|cached)
	if !discrete(p) {
		types = append(types, memoryTypes(p, 0, mappable, mappable|cached)...)
	}
	return types
}

// tensorHeap is the largest heap that holds tensors.
func tensorHeap(p *vk.PhysicalDevice) (heap uint32) {
	var largest uint64
	for _, t := range tensorTypes(p) {
		if h := p.Memory.MemoryTypes[t].HeapIndex; p.Memory.MemoryHeaps[h].Size > largest {
			heap, largest = h, p.Memory.MemoryHeaps[h].Size
		}
	}
	return heap
}

// tableTypes prefers device memory that the host can write: every group of a launch reads its table.
func tableTypes(p *vk.PhysicalDevice) []uint32 {
	return memoryTypes(p, local|mappable, local|mappable|cached, mappable, mappable|cached)
}

// stagingTypes prefers cached memory, which the host reads many times faster.
func stagingTypes(p *vk.PhysicalDevice) []uint32 {
	return memoryTypes(p, mappable|cached, local|mappable|cached, mappable, local|mappable)
}

func mappedSlabs(dev *vk.Device, types []uint32) slabSource {
	return func(size int) (*vk.Buffer, error) { return dev.NewBuffer(size, types, true) }
}

// tensorSlabs maps slabs up to the given size if the host can reach the whole of the tensors' heap, as it can with
// unified memory or resizable BAR. An upload is then one copy, and no command.
func tensorSlabs(dev *vk.Device, largestMapped int) slabSource {
	p := dev.PhysicalDevice
	reachable := slices.DeleteFunc(tensorTypes(p), func(t uint32) bool {
		memory := &p.Memory.MemoryTypes[t]
		return memory.PropertyFlags&mappable != mappable || memory.HeapIndex != tensorHeap(p)
	})
	return func(size int) (*vk.Buffer, error) {
		if size <= largestMapped && len(reachable) > 0 {
			if b, err := dev.NewBuffer(size, reachable, true); !errors.Is(err, fault.ErrOutOfMemory) {
				return b, err
			}
		}
		return dev.NewBuffer(size, tensorTypes(p), false)
	}
}
