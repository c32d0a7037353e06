package cuda

import (
	"errors"
	"time"
	"unsafe"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ints"
)

const (
	// minGraphTasks is the fewest launches for which writing the table and launching a graph is quicker.
	minGraphTasks = 3

	// maxGraphs bounds a segment's graphs, of which there is one for each set of copies that donations make needless.
	maxGraphs = 4
)

// segment is launches that are queued together. At first they are made one by one. When the segment runs again
// it becomes a CUDA graph, whose kernels find their buffers through a table in device memory.
// backend.launching guards what changes.
type segment struct {
	backend *backend
	tasks   []task
	cost    time.Duration
	spills  bool // some kernel's words lie in device memory
	ran     bool
	noGraph bool // one has failed

	slots   []int      // those in the table
	table   cu.Pointer // zero until it is needed
	written []uint64   // what the table holds once the stream gets here
	words   [][]uint64 // each task's, which go through the table
	graphs  map[string]cu.Graph
}

func (s *segment) add(t task, cost time.Duration) {
	s.tasks, s.cost, s.spills = append(s.tasks, t), s.cost+cost, s.spills || t.code.spills
}

func (s *segment) start(slots []device.Block) error {
	again := s.ran
	s.ran = true
	if again && len(s.tasks) >= minGraphTasks && !s.noGraph && s.startGraph(slots) {
		return s.backend.err()
	}
	return s.startEach(slots, s.backend.early, func(_ *task, l *cu.Launch) error { return s.backend.launch(l) })
}

// startEach makes the launches one by one, through the given function.
func (s *segment) startEach(slots []device.Block, early bool, launch func(*task, *cu.Launch) error) error {
	b := s.backend
	if s.spills {
		s.writeTable(slots)
	}
	for i := range s.tasks {
		if t := &s.tasks[i]; !t.skipped(slots) && b.err() == nil {
			b.check(launch(t, new(t.launch(s.wordsOf(i, slots), early))))
		}
	}
	return b.err()
}

// launch makes room if it must. The driver allocates for a kernel that needs more local memory than any before.
func (b *backend) launch(l *cu.Launch) error {
	err := b.stream.Launch(l)
	if errors.Is(err, fault.ErrOutOfMemory) {
		b.trimDriverPool()
		return b.stream.Launch(l)
	}
	return err
}

// wordsOf returns a task's arguments for a single launch, which are good until the next call.
func (s *segment) wordsOf(i int, slots []device.Block) []uint64 {
	b, t := s.backend, &s.tasks[i]
	if t.code.spills {
		return s.words[i]
	}
	b.addresses = b.addresses[:0]
	for _, slot := range t.Buffers {
		b.addresses = append(b.addresses, addressOf(slots[slot]))
	}
	b.words = ptx.Arguments(b.words[:0], t.firstGroup, b.addresses, t.Params)
	return b.words
}

// startGraph reports whether it has launched a graph. A graph only saves time, so after a failure the segment does without.
// If the cause was a poisoned context, the next launch finds that out.
func (s *segment) startGraph(slots []device.Block) bool {
	var skipped []byte
	for i := range s.tasks {
		if t := &s.tasks[i]; t.isCopy {
			skipped = append(skipped, byte(ints.Bit(t.skipped(slots))))
		}
	}
	graph, known := s.graphs[string(skipped)]
	if !known {
		if len(s.graphs) == maxGraphs {
			return false
		}
		var err error
		if graph, err = s.newGraph(slots); err != nil {
			s.noGraph = true
			return false
		}
		s.graphs[string(skipped)] = graph
	}
	s.writeTable(slots)
	if s.backend.err() != nil {
		return false
	}
	s.noGraph = s.backend.stream.LaunchGraph(graph) != nil
	return !s.noGraph
}

func (s *segment) newGraph(slots []device.Block) (cu.Graph, error) {
	b := s.backend
	defer func(start time.Time) { b.counters.RecordTime.Add(int64(time.Since(start))) }(time.Now())
	if s.table == 0 {
		if err := s.makeTable(); err != nil {
			return 0, err
		}
	}
	var launches []cu.Launch
	for i := range s.tasks {
		if t := &s.tasks[i]; !t.skipped(slots) {
			launches = append(launches, t.launch(s.words[i], b.early))
		}
	}
	return b.stream.NewGraph(launches)
}

// writeTable queues a change of the table, unless that has the slots' addresses already.
func (s *segment) writeTable(slots []device.Block) {
	changed := false
	for i, slot := range s.slots {
		address := addressOf(slots[slot])
		changed = changed || s.written[i] != address
		s.written[i] = address
	}
	if changed {
		s.backend.check(s.backend.stream.Upload(s.table, bytesOf(s.written)))
	}
}

// makeTable allocates the table, and after it room for the words of kernels that spill.
func (s *segment) makeTable() error {
	b := s.backend
	place, spilled := make(map[int]int), 0
	var slots []int
	for _, t := range s.tasks {
		for _, slot := range t.Buffers {
			if _, seen := place[slot]; !seen {
				place[slot], slots = len(slots), append(slots, slot)
			}
		}
		if t.code.spills {
			spilled += len(ptx.Arguments(nil, 0, make([]uint64, len(t.Buffers)), t.Params))
		}
	}
	memory, err := b.Alloc(8 * (len(slots) + spilled))
	if err != nil {
		return err
	}
	s.table, s.slots, s.written, s.graphs = addressOf(memory), slots, make([]uint64, len(slots)), make(map[string]cu.Graph)

	free := s.table + 8*uint64(len(slots))
	for _, t := range s.tasks {
		var arrays []uint64
		for _, slot := range t.Buffers {
			arrays = append(arrays, ptx.Indirect(s.table+8*uint64(place[slot])))
		}
		words := ptx.Arguments(nil, t.firstGroup, arrays, t.Params)
		if t.code.spills {
			b.check(b.stream.Upload(free, bytesOf(words)))
			words, free = []uint64{free}, free+8*uint64(len(words))
		}
		s.words = append(s.words, words)
	}
	return b.err()
}

func bytesOf(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 8*len(words))
}

func (s *segment) release() {
	b := s.backend
	for _, graph := range s.graphs {
		b.check(b.stream.DestroyGraph(graph))
	}
	if s.table != 0 {
		b.check(b.stream.Free(s.table))
	}
}
