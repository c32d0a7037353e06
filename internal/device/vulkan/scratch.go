package vulkan

// scratchBytes is the room for the temporaries of a gang. Gangs run one after another, so they can all have the same.
const scratchBytes = 4 << 20

// scratch is that memory, while any replay uses it. It is guarded by the queue's lock.
type scratch struct {
	span  *span
	users int
}

// Provide implements device.Provider, for a replay that is one segment of launches. With temporaries from the pool,
// a run would be given those that the run before has just freed, and so could not be in its gang.
func (r *replay) Provide(slots []int) bool {
	b, segments := r.backend, r.schedule.Load().segments
	if len(segments) != 1 || segments[0].tasks[0].code == nil {
		return false
	}
	offsets, bytes := make([]int, len(r.sizes)), 0
	for _, slot := range slots {
		offsets[slot], bytes = bytes, bytes+aligned(r.sizes[slot])
	}
	if bytes == 0 || bytes > scratchBytes {
		return false
	}
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	if b.scratch.users == 0 {
		var err error
		if b.scratch.span, err = b.tensors.alloc(scratchBytes); b.noteLoss(err) != nil {
			return false
		}
	}
	b.scratch.users++
	r.scratch, r.offsets, r.provided, r.most = b.scratch.span.address(), offsets, bytes, min(r.most, scratchBytes/bytes)
	return true
}

// leaveScratch is for a replay that the device has done with. The queue is locked.
func (r *replay) leaveScratch() {
	if s := &r.backend.scratch; r.provided > 0 {
		if s.users--; s.users == 0 {
			r.backend.tensors.free(s.span)
		}
	}
}
