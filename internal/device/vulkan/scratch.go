package vulkan

// scratchBytes is the room for the temporaries of a launch batch. Launch batches run one after another, so they all
// share it.
const scratchBytes = 4 << 20

// scratch is that memory, while any replay uses it. It is guarded by the queue's lock.
type scratch struct {
	span  *span
	users int
}

// Provide implements device.Provider, for a replay that is one segment of launches. With temporaries from the pool, a
// run would get the ones that the run before has just freed. It would then depend on that run, and could not share its
// launch batch.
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
		s, err := b.tensors.alloc(scratchBytes)
		if b.noteLoss(err) != nil {
			return false
		}
		b.scratch.span = s
	}
	b.scratch.users++
	r.scratch, r.offsets, r.provided = b.scratch.span.address(), offsets, bytes
	r.most = min(r.most, scratchBytes/bytes)
	return true
}

// leaveScratch drops the scratch memory of a replay that the device has finished with. The queue is locked.
func (r *replay) leaveScratch() {
	if r.provided == 0 {
		return
	}
	s := &r.backend.scratch
	s.users--
	if s.users == 0 {
		r.backend.tensors.free(s.span)
	}
}
