package cuda

import (
	"errors"
	"slices"
	"time"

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
	uses    device.Uses
	cost    time.Duration
	spills  bool // some kernel's words lie in device memory
	hasMaps bool // some kernel has tensor maps
	ran     bool
	noGraph bool // one has failed

	table  *table // nil until it is needed
	graphs map[string]*graph
}

// graph is a segment's CUDA graph, with a node for each of the tasks that are not skipped.
type graph struct {
	*cu.Graph
	tasks, versions []int // for each node: its task, and the version of the maps that it has
}

func (s *segment) add(t task, cost time.Duration) {
	t.uses, t.early = make([]int, len(t.Buffers)), t.early && s.settles(&t)
	t.beside = s.fitsBeside(&t)
	for i, writes := range t.Kernel.Writes() {
		t.uses[i] = s.uses.Add(t.Buffers[i], writes)
	}
	t.maps = mapsOf(&t)
	s.tasks, s.cost, s.spills = append(s.tasks, t), s.cost+cost, s.spills || t.code.spills
	s.hasMaps = s.hasMaps || len(t.Kernel.Maps) > 0
}

// prepare does what could fail, since a run must not once it may have overwritten an input.
func (s *segment) prepare() (err error) {
	if s.hasMaps {
		err = s.checkMaps()
	}
	if s.spills && err == nil {
		err = s.makeTable()
	}
	return err
}

// addresses appends those of the segment's uses in a run. That of a nil slot is zero.
func (s *segment) addresses(list []cu.Pointer, slots []device.Block) []cu.Pointer {
	for _, u := range s.uses.List {
		var address cu.Pointer
		if blk, ok := slots[u.Slot].(*block); ok {
			address = blk.address
		}
		list = append(list, address)
	}
	return list
}

// start queues a run, given the addresses of the segment's uses.
func (s *segment) start(addresses []cu.Pointer) error {
	again := s.ran
	s.ran = true
	if again && len(s.tasks) >= minGraphTasks && !s.noGraph && s.startGraph(addresses) {
		return s.backend.err()
	}
	return s.startEach(addresses, func(task int) error { return s.launchTask(task, addresses, s.backend.early) })
}

// startEach makes the launches one by one, through a function that calls launchTask.
func (s *segment) startEach(addresses []cu.Pointer, launch func(task int) error) error {
	b := s.backend
	if s.spills {
		s.table.write(b, addresses)
	}
	for i := range s.tasks {
		if t := &s.tasks[i]; !t.skipped(addresses) && b.err() == nil {
			if t.maps.follow(b, addresses); b.err() == nil {
				b.check(launch(i))
			}
		}
	}
	return b.err()
}

func (s *segment) launchTask(i int, addresses []cu.Pointer, early bool) error {
	t := &s.tasks[i]
	if t.grid != nil {
		return s.backend.launchExternal(t, addresses)
	}
	return s.backend.launch(new(t.launch(s.wordsOf(i, addresses), early)))
}

func (b *backend) launch(l *cu.Launch) error {
	return b.withRoom(func() error { return b.stream.Launch(l) })
}

// withRoom makes room for a launch if it must. The driver allocates for a kernel that needs more local memory than any before.
func (b *backend) withRoom(launch func() error) error {
	err := launch()
	if errors.Is(err, fault.ErrOutOfMemory) {
		b.trimDriverPool()
		return launch()
	}
	return err
}

// wordsOf returns a task's arguments for a single launch, which are good until the next call.
func (s *segment) wordsOf(i int, addresses []cu.Pointer) []uint64 {
	t := &s.tasks[i]
	if t.code.spills {
		return s.tableWords(i)
	}
	return s.backend.wordsOf(t, func(use int) uint64 { return addresses[use] })
}

// tableWords returns a task's arguments for a launch that goes through the table.
func (s *segment) tableWords(i int) []uint64 {
	return slices.Concat(s.tasks[i].maps.encoded, s.table.words[i])
}

// wordsOf returns a task's arguments in scratch memory, given the word for each of the segment's uses.
func (b *backend) wordsOf(t *task, array func(use int) uint64) []uint64 {
	b.arrays = b.arrays[:0]
	for _, use := range t.uses {
		b.arrays = append(b.arrays, array(use))
	}
	b.words = ptx.Arguments(append(b.words[:0], t.maps.encoded...), t.start(), b.arrays, t.Params)
	return b.words
}

// startGraph reports whether it has launched a graph. A graph only saves time, so after a failure the segment does without.
// If the cause was a poisoned context, the next launch finds that out.
func (s *segment) startGraph(addresses []cu.Pointer) bool {
	var skipped []byte
	for i := range s.tasks {
		if t := &s.tasks[i]; t.isCopy {
			skipped = append(skipped, byte(ints.Bit(t.skipped(addresses))))
		}
	}
	g, known := s.graphs[string(skipped)]
	if !known {
		if len(s.graphs) == maxGraphs {
			return false
		}
		var err error
		if g, err = s.newGraph(addresses); err != nil {
			s.noGraph = true
			return false
		}
		s.graphs[string(skipped)] = g
	}
	s.table.write(s.backend, addresses)
	s.noGraph = s.updateMaps(g, addresses) != nil || s.backend.stream.LaunchGraph(g.Graph) != nil
	return !s.noGraph
}

// updateMaps gives a graph's nodes the tensor maps for a run. A program's temporaries mostly stay where they were.
func (s *segment) updateMaps(g *graph, addresses []cu.Pointer) error {
	b := s.backend
	for node, i := range g.tasks {
		t := &s.tasks[i]
		if t.maps.follow(b, addresses); t.maps.version != g.versions[node] && b.err() == nil {
			if err := b.stream.SetNode(g.Graph, node, new(t.launch(s.tableWords(i), b.early))); err != nil {
				return err
			}
			g.versions[node] = t.maps.version
		}
	}
	return b.err()
}

func (s *segment) newGraph(addresses []cu.Pointer) (_ *graph, err error) {
	b, g := s.backend, new(graph)
	defer func(start time.Time) { b.counters.RecordTime.Add(int64(time.Since(start))) }(time.Now())
	if s.table == nil {
		if err := s.makeTable(); err != nil {
			return nil, err
		}
	}
	var launches []cu.Launch
	for i := range s.tasks {
		if t := &s.tasks[i]; !t.skipped(addresses) {
			t.maps.follow(b, addresses)
			launches = append(launches, t.launch(s.tableWords(i), b.early))
			g.tasks, g.versions = append(g.tasks, i), append(g.versions, t.maps.version)
		}
	}
	g.Graph, err = b.stream.NewGraph(launches)
	return g, err
}

func (s *segment) makeTable() (err error) {
	s.graphs = make(map[string]*graph)
	s.table, err = s.backend.newTable(s.tasks, len(s.uses.List))
	return err
}

func (s *segment) release() {
	b := s.backend
	b.flush()
	for _, g := range s.graphs {
		b.check(b.stream.DestroyGraph(g.Graph))
	}
	if s.table != nil {
		b.check(b.stream.Free(s.table.address))
	}
}
