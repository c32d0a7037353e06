package cuda

import (
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
)

// table is the device memory through which a segment's kernels find their buffers. It holds the address of each use,
// and then the words of kernels that spill, which never change.
type table struct {
	address cu.Pointer
	written []uint64   // the addresses, as they are once the stream gets here
	words   [][]uint64 // each task's arguments, which go through the table
}

func (b *backend) newTable(tasks []task, uses int) (*table, error) {
	size := uses
	for _, t := range tasks {
		if t.code.spills {
			size += ptx.Words(t.Kernel)
		}
	}
	memory, err := b.Alloc(8 * size)
	if err != nil {
		return nil, err
	}
	tab := &table{address: addressOf(memory), written: make([]uint64, uses)}
	free := tab.address + 8*uint64(uses)
	for _, t := range tasks {
		var arrays []uint64
		for _, use := range t.uses {
			arrays = append(arrays, ptx.Indirect(tab.address+8*uint64(use)))
		}
		words := ptx.Arguments(nil, t.start(), arrays, t.Params)
		if t.code.spills {
			b.check(b.stream.Upload(free, bytesOf(words)))
			words, free = []uint64{free}, free+8*uint64(len(words))
		}
		tab.words = append(tab.words, words)
	}
	return tab, b.err()
}

// write queues a change of the table, unless that is for these buffers already.
func (tab *table) write(b *backend, addresses []cu.Pointer) {
	if !slices.Equal(tab.written, addresses) {
		copy(tab.written, addresses)
		b.check(b.stream.Upload(tab.address, bytesOf(tab.written)))
	}
}

func bytesOf(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 8*len(words))
}
