package plan

import "github.com/axle/axle/internal/compile/kernel"

const (
	smallestStreamed = 32 << 20 // bytes; the next kernel may find a smaller result in the last cache
	mostStreamed     = 4        // a core can gather only a few cache lines at a time
)

// fillsLines reports whether runs of so many elements seldom end within a cache line,
// which would then be written partly past the caches and partly through them.
func fillsLines(length int) bool { return length >= 1024 || length%32 == 0 }

// bypassesCaches reports whether a result is stored past the caches, provided that the kernel only writes it.
func (e *emitter) bypassesCaches(result *buffer) bool {
	return e.streams && result.bytes() >= smallestStreamed
}

// streamLargeResults lets stores bypass the caches, which saves reading each line before it is overwritten.
func (e *emitter) streamLargeResults() {
	k := e.launch.Kernel
	loaded := make([]bool, len(k.Mems))
	for i := range k.Body {
		if in := &k.Body[i]; in.Op == kernel.Load {
			loaded[in.Mem()] = true
		}
	}
	streamed, buffers := make(map[kernel.MemID]bool), e.launch.buffers
	for id, mem := range k.Mems {
		if mem.Space != kernel.Global {
			continue
		}
		if mem.Written && !loaded[id] && e.bypassesCaches(buffers[0]) && len(streamed) < mostStreamed {
			streamed[kernel.MemID(id)] = true
		}
		buffers = buffers[1:]
	}
	for i := range k.Body {
		if in := &k.Body[i]; in.Op == kernel.Store && streamed[in.Mem()] {
			in.Imm = kernel.StreamImm(in.Mem())
		}
	}
}
