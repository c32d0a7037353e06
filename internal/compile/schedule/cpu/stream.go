package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
)

// Non-temporal stores write past the caches, which saves reading each line before it is overwritten.
// They suit a result that no cache could hold for the next kernel, and that is written in order.

// fillsLines reports whether runs of so many elements seldom end within a cache line,
// which would then be written partly past the caches and partly through them.
func fillsLines(length int) bool { return length >= 1024 || length%32 == 0 }

func (t *target) outgrowsCaches(result *memory.Buffer) bool { return result.Bytes() >= t.caches.Last }

// launch adds an emitter's launch. streams says that it writes its results in order, in runs that fill lines.
func (t *target) launch(e *emit.Emitter, groups, flops int, streams bool) {
	l := t.Finish(e, groups, flops)
	if streams {
		t.streamLargeResults(l)
	}
	t.Launches = append(t.Launches, l)
}

func (t *target) streamLargeResults(l memory.Launch) {
	k, buffers := l.Kernel, l.Arrays
	loaded, streamed := k.Loaded(), make(map[kernel.MemID]bool)
	for id, mem := range k.Mems {
		if mem.Space != kernel.Global {
			continue
		}
		if mem.Written && !loaded[id] && t.outgrowsCaches(buffers[0]) && len(streamed) < t.caches.WriteStreams {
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
