package cuda

import (
	"errors"
	"fmt"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/fault"
)

// taskMaps are a task's tensor maps, which it passes ahead of its other arguments. In device memory they would need no change
// to a graph, but each group would have to fence them, which takes most of a microsecond.
type taskMaps struct {
	list    []tensorMap
	encoded []uint64
	version int // counts the changes
}

// tensorMap is what one is made of.
type tensorMap struct {
	cu.TiledTensor
	use    int
	offset uint64 // in bytes
}

func mapsOf(t *task) taskMaps {
	all := taskMaps{encoded: make([]uint64, ptx.MapWords*len(t.Kernel.Maps))}
	for i := range t.Kernel.Maps {
		all.list = append(all.list, mapOf(t, &t.Kernel.Maps[i]))
	}
	return all
}

func mapOf(t *task, m *kernel.TensorMap) tensorMap {
	mems := t.Kernel.Mems
	size, buffer := mems[m.Source].Type.Size(), 0
	for _, earlier := range mems[:m.Source] {
		if earlier.Space == kernel.Global {
			buffer++
		}
	}
	made := tensorMap{use: t.uses[buffer], offset: t.Params[m.Offset] * uint64(size)}
	made.ElementBytes, made.Rank, made.Lines = size, len(m.Sizes), t.Kernel.Share(m)
	for axis, param := range m.Sizes {
		made.Sizes[axis] = t.Params[param]
	}
	for axis, param := range m.Strides {
		made.Strides[axis] = t.Params[param] * uint64(size)
	}
	return made
}

// follow makes the maps those of a run with the given addresses.
func (all *taskMaps) follow(b *backend, addresses []cu.Pointer) {
	for i := range all.list {
		if m := &all.list[i]; m.Address != addresses[m.use]+m.offset {
			m.Address = addresses[m.use] + m.offset
			encoded, err := b.stream.EncodeMap(&m.TiledTensor)
			b.check(err)
			copy(all.encoded[i*ptx.MapWords:], encoded[:])
			all.version++
		}
	}
}

// checkMaps encodes a segment's maps for a stand-in address. If the driver refused one only in a run, that would lose the device.
func (s *segment) checkMaps() error {
	b := s.backend
	standIn, err := b.Alloc(kernel.CopyBytes)
	if err != nil {
		return err
	}
	defer b.Free(standIn)
	for _, t := range s.tasks {
		for _, m := range t.maps.list {
			m.Address = addressOf(standIn) + m.offset
			if _, err := b.stream.EncodeMap(&m.TiledTensor); errors.Is(err, fault.ErrDeviceLost) {
				return b.fail(err)
			} else if err != nil {
				return fmt.Errorf("making the tensor map %+v: %w", m.TiledTensor, err)
			}
		}
	}
	return nil
}
