package device

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"github.com/axle/axle/internal/multicore"
)

// A model has a program for each size of its inputs, and they all pack the same weights the same way.
// So programs share the Kept slots that the same steps make from the same buffers.

// recipe identifies what a slot holds.
type recipe [sha256.Size]byte

type keptBuffer struct {
	*buffer
	programs int
}

// keptSlots is one program's hold on its Kept slots.
type keptSlots struct {
	buffers []*buffer // by slot
	users   *multicore.RefCount
}

type keptBuffers struct {
	mu       sync.Mutex
	byRecipe map[recipe]*keptBuffer
}

// recipes follows the Once steps, and returns the recipe of each Kept slot.
func (p *program) recipes(in []Buffer) map[int]recipe {
	held := make([]recipe, len(p.slots))
	for slot := range p.inputs {
		b := in[slot].(*buffer)
		binary.LittleEndian.PutUint64(held[slot][:], b.takenAt)
		binary.LittleEndian.PutUint64(held[slot][8:], b.overwritten)
	}
	for _, s := range p.once {
		text := binary.AppendUvarint(nil, uint64(s.Groups))
		for _, param := range s.Params {
			text = binary.AppendUvarint(text, param)
		}
		for _, slot := range s.Buffers {
			text = append(text, held[slot][:]...)
		}
		written := s.Writes()
		if s.Kernel != nil {
			key := s.Kernel.Key()
			text = append(text, key[:]...)
		}
		for i, slot := range s.Buffers {
			if written[i] {
				held[slot] = sha256.Sum256(binary.AppendUvarint(binary.AppendUvarint(text, uint64(i)), uint64(p.slots[slot].Bytes)))
			}
		}
	}
	kept := make(map[int]recipe)
	for slot, s := range p.slots {
		if s.Kept {
			kept[slot] = held[slot]
		}
	}
	return kept
}

// keep publishes the Kept slots, taking those that no other program has out of the frame of the first launch.
// Before that launch f is nil, and it does so only if others have them all. The caller has the turn.
func (p *program) keep(f *frame) bool {
	all := &p.device.kept
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, r := range p.keptAs {
		if f == nil && all.byRecipe[r] == nil {
			return false
		}
	}
	kept := make([]*buffer, len(p.slots))
	for slot, r := range p.keptAs {
		if all.byRecipe[r] == nil {
			all.byRecipe[r], f.owned[slot] = &keptBuffer{buffer: f.owned[slot]}, nil
		}
		all.byRecipe[r].programs++
		kept[slot] = all.byRecipe[r].buffer
	}
	recipes := p.keptAs
	p.kept.Store(&keptSlots{kept, multicore.NewRefCount(func() { p.device.releaseKept(recipes) })})
	return true
}

func (p *program) Prepacks() bool { return p.first != nil }

// dropPrepacked lets go of the Kept slots, once no launch is using them.
func (p *program) dropPrepacked() (dropped bool) {
	kept := p.kept.Swap(nil)
	if kept != nil {
		kept.users.Close()
	}
	return kept != nil
}

func (d *planned) DropPrepacked() (dropped bool) {
	d.mu.Lock()
	programs := slices.Collect(maps.Keys(d.programs))
	d.mu.Unlock()
	for _, p := range programs {
		dropped = p.dropPrepacked() || dropped
	}
	return dropped
}

func (d *planned) releaseKept(recipes map[int]recipe) {
	all := &d.kept
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, r := range recipes {
		k := all.byRecipe[r]
		if k.programs--; k.programs == 0 {
			delete(all.byRecipe, r)
			if k.buffer != nil {
				d.pool.give(k.buffer)
			}
		}
	}
}
