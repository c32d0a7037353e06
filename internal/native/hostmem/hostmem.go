// Package hostmem keeps the process within the limits that Linux sets on its memory: ulimit -v, ulimit -d and those
// of its control groups. The Go runtime ends a process that meets one, so a large request is measured against what is
// left before it is made, and some room is always kept for the Go heap and for new threads.
package hostmem

import (
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/axle/axle/internal/fault"
)

// limit is one bound on the process's memory, as it stands now.
type limit struct {
	name    string
	bytes   int64
	used    int64 // by tensors and by all else
	stacks  int64 // of the threads that the Go runtime may yet start
	reserve int64 // what else tensors leave for the process to grow into
	slack   int64 // what must be free beyond a slice for the Go heap to make it, and go on

	// mapped says that the limit counts the free pages of the Go heap, which stay mapped for good.
	mapped bool
}

// forTensors is the most that tensors may take in all, given what they have. Where little is left
// they still get a part of it, so that a program which is near its limit for other reasons can still use small ones.
func (l limit) forTensors(held int64) int64 {
	available := l.bytes - max(l.used-held, 0)
	return max(available-l.stacks-l.reserve, (available-l.stacks)/2, available/8, 0)
}

func (l limit) refuse(bytes int64) error {
	return fault.New(fault.ErrOutOfMemory, "out of memory: %d bytes are wanted, which would leave the process too little of the %d that %s allows; %d are in use",
		bytes, l.bytes, l.name, l.used)
}

const (
	// Measuring takes several system calls, so it is done once for each batch of bytes.
	batch = 4 << 20

	// The Go heap grows in steps of 4 MiB. This is room for a few, and for what it keeps about them.
	heapSlack = 16 << 20

	// Slices up to this size are as ordinary as any that the program makes, and are not counted.
	smallSlice = 16 << 10
)

var (
	held       atomic.Int64 // by tensors
	unmeasured atomic.Int64 // taken since the limits were last found to have room
	measuring  sync.Mutex
)

// ForTensors is the most memory that tensors could take, if the rest of the process stayed as it is.
// With no limit it is math.MaxInt64.
func ForTensors() int64 {
	bytes, tensors := int64(math.MaxInt64), held.Load()
	for _, l := range limits(tensors) {
		bytes = min(bytes, l.forTensors(tensors))
	}
	return bytes
}

// Map calls mapPages, which takes that many bytes for tensors outside the Go heap, unless that would leave the process
// too little. Then it returns ErrOutOfMemory. The caller gives the bytes back with Unmapped.
func Map(bytes int, mapPages func() error) error {
	fits := func(l limit) bool {
		tensors := held.Load()
		return int64(bytes) <= l.forTensors(tensors)-tensors
	}
	return take(int64(bytes), fits, func() error {
		err := mapPages()
		if err == nil {
			held.Add(int64(bytes))
		}
		return err
	})
}

// Unmapped records that memory from Map has gone back to the system.
func Unmapped(bytes int) { held.Add(-int64(bytes)) }

// Make is make([]T, n), or ErrOutOfMemory if the Go heap has no room to grow by that much.
func Make[T any](n int) (slice []T, err error) {
	bytes := int64(n) * int64(unsafe.Sizeof(*new(T)))
	if bytes <= smallSlice {
		return make([]T, n), nil
	}
	fits := func(l limit) bool {
		free := l.bytes - l.used
		if bytes+l.slack+min(l.stacks, free/2) <= free {
			return true
		}
		// The heap's free pages may be in pieces, so it takes a good deal more of them.
		return l.mapped && 2*bytes+heapSlack <= idleGoHeap()
	}
	allocate := func() error {
		slice = make([]T, n)
		return nil
	}
	if take(bytes, fits, allocate) != nil {
		debug.FreeOSMemory()
		err = take(bytes, fits, allocate)
	}
	return slice, err
}

// take calls allocate if every limit fits the request. Under a limit, requests are measured and made one at a time,
// so that two cannot both count on the same room.
func take(bytes int64, fits func(limit) bool, allocate func() error) error {
	if unmeasured.Add(min(bytes, batch)) < batch {
		return allocate()
	}
	if !limited() {
		unmeasured.Store(0)
		return allocate()
	}
	measuring.Lock()
	defer measuring.Unlock()
	for _, l := range limits(held.Load()) {
		if !fits(l) {
			return l.refuse(bytes)
		}
	}
	unmeasured.Store(0)
	return allocate()
}

const (
	goTotal    = "/memory/classes/total:bytes"
	goFree     = "/memory/classes/heap/free:bytes"
	goReleased = "/memory/classes/heap/released:bytes"
)

func idleGoHeap() int64 { return metric(goFree) + metric(goReleased) }

func metric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
