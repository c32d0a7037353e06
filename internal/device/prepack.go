package device

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"github.com/axle/axle/internal/multicore"
)

// Prepacked weights. A model has a program for each size of its inputs, and they all pack the same weights in the same
// way. So the results are content-addressed: programs share the slots that the same steps compute from the same
// buffers.

// contentKey identifies a slot's contents, as a Merkle hash of the steps and the inputs that computed them.
type contentKey [sha256.Size]byte

// prepackedBuffer is a shared buffer and the number of programs that refer to it.
type prepackedBuffer struct {
	*buffer
	programs int
}

// prepackedSlots is one program's references to its prepacked buffers.
type prepackedSlots struct {
	buffers []*buffer           // by slot
	users   *multicore.RefCount // the launches in progress
}

// prepackCache holds a device's prepacked buffers.
type prepackCache struct {
	mu    sync.Mutex
	byKey map[contentKey]*prepackedBuffer
}

// contentKeys runs the prepacking steps symbolically, and returns the key of each prepacked slot.
func (p *program) contentKeys(in []Buffer) map[int]contentKey {
	held := make([]contentKey, len(p.slots))
	for slot := range p.inputs {
		b := in[slot].(*buffer)
		binary.LittleEndian.PutUint64(held[slot][:], b.takenAt)
		binary.LittleEndian.PutUint64(held[slot][8:], b.overwritten)
	}
	for _, s := range p.prepackSteps {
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
				output := binary.AppendUvarint(text, uint64(i))
				held[slot] = sha256.Sum256(binary.AppendUvarint(output, uint64(p.slots[slot].Bytes)))
			}
		}
	}
	prepacked := make(map[int]contentKey)
	for slot, s := range p.slots {
		if s.Const {
			prepacked[slot] = held[slot]
		}
	}
	return prepacked
}

// publishPrepacked sets p.prepacked, and reports whether it could. It shares the buffers that are in the device's
// cache, and takes the others from f, the frame of the launch that has just computed them. Before that launch f is nil,
// and it succeeds only if all are in the cache. The caller holds p.prepackLock.
func (p *program) publishPrepacked(f *frame) bool {
	cache := &p.device.prepacked
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for _, key := range p.prepackKeys {
		if f == nil && cache.byKey[key] == nil {
			return false
		}
	}
	prepacked := make([]*buffer, len(p.slots))
	for slot, key := range p.prepackKeys {
		if cache.byKey[key] == nil {
			cache.byKey[key] = &prepackedBuffer{buffer: f.owned[slot]}
			f.owned[slot] = nil
		}
		cache.byKey[key].programs++
		prepacked[slot] = cache.byKey[key].buffer
	}
	keys := p.prepackKeys
	users := multicore.NewRefCount(func() { p.device.releasePrepacked(keys) })
	p.prepacked.Store(&prepackedSlots{buffers: prepacked, users: users})
	return true
}

func (p *program) Prepacks() bool { return p.withPrepack != nil }

// dropPrepacked releases p's prepacked buffers, once no launch is using them.
func (p *program) dropPrepacked() (dropped bool) {
	prepacked := p.prepacked.Swap(nil)
	if prepacked != nil {
		prepacked.users.Close()
	}
	return prepacked != nil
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

func (d *planned) releasePrepacked(keys map[int]contentKey) {
	cache := &d.prepacked
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for _, key := range keys {
		k := cache.byKey[key]
		k.programs--
		if k.programs == 0 {
			delete(cache.byKey, key)
			if k.buffer != nil {
				d.pool.give(k.buffer)
			}
		}
	}
}
