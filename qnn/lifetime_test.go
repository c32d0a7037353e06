package qnn_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/qnn"
)

func alive() [3]int64 {
	s := qnn.ReadStats()
	return [3]int64{s.Runtimes.Alive, s.Contexts.Alive, s.Graphs.Alive}
}

func wantAlive(t *testing.T, want [3]int64) {
	t.Helper()
	if got := alive(); got != want {
		t.Errorf("runtimes, contexts and graphs alive: %v, want %v", got, want)
	}
}

func TestClosingAParentClosesItsChildren(t *testing.T) {
	rt := open(t)
	before := qnn.ReadStats()
	c, g := load(t, rt, "tiny")
	kept, keptGraph := load(t, rt, "tiny")
	twin := must(c.Graph(""))(t)
	wantAlive(t, [3]int64{1, 2, 3})
	execute := func(g *qnn.Graph) error {
		_, err := g.Execute(t.Context(), pattern(g, 0), nil)
		return err
	}

	if err := errors.Join(g.Close(), g.Close(), execute(twin)); err != nil || !g.Closed() || twin.Closed() {
		t.Fatal(err)
	}
	expect.Error(t, execute(g), axle.ErrClosed, "the graph is closed")
	if err := errors.Join(c.Close(), c.Close(), execute(keptGraph)); err != nil || !twin.Closed() || kept.Closed() {
		t.Fatal(err)
	}
	wantAlive(t, [3]int64{1, 1, 1})
	expect.Error(t, execute(twin), axle.ErrClosed, "the context is closed")
	if err := errors.Join(rt.Close(), rt.Close(), kept.Close(), keptGraph.Close()); err != nil {
		t.Fatal(err)
	}
	expect.Error(t, execute(keptGraph), axle.ErrClosed, "the runtime is closed")
	_, err := kept.Graph("")
	expect.Error(t, err, axle.ErrClosed)
	_, err = rt.LoadFile(qnntest.Path(t, "tiny.bin"))
	expect.Error(t, err, axle.ErrClosed)
	expect.Error(t, execute(new(qnn.Graph)), axle.ErrClosed)
	wantAlive(t, [3]int64{})
	open(t)
	if s := qnn.ReadStats(); s.Runtimes.Created != before.Runtimes.Created+1 || s.Contexts.Created != before.Contexts.Created+2 || s.Graphs.Created != before.Graphs.Created+3 {
		t.Errorf("the counters went from %+v to %+v", before, s)
	}
}

// collectUntil runs the collector until the counts are as wanted.
func collectUntil(t *testing.T, want [3]int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); alive() != want && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		runtime.GC()
	}
	wantAlive(t, want)
}

func TestCollectorFreesWhatWasDroppedButNoParentOfTheLiving(t *testing.T) {
	qnntest.Path(t, "")
	rt := must(qnn.Open())(t)
	load(t, rt, "tiny")
	_, g := load(t, rt, "mlp")
	collectUntil(t, [3]int64{1, 1, 1})
	for range 3 {
		runtime.GC()
		runSample(t, devicetest.Open(t, "cpu"), g, "mlp")
	}
	collectUntil(t, [3]int64{})
}

func TestConcurrentExecutionWhileClosingInAnyOrder(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, order := range []string{"rcg", "rgc", "crg", "cgr", "grc", "gcr", "at once"} {
		rt := open(t)
		c := must(rt.LoadFile(qnntest.Path(t, "pair.bin")))(t)
		var graphs []*qnn.Graph
		for i := range 4 {
			graphs = append(graphs, must(c.Graph(c.Info().Graphs[i%2].Name))(t))
		}
		var warm, workers sync.WaitGroup
		var wanted [][][]byte
		for i := range 100 {
			wanted = append(wanted, must(graphs[i%4].Execute(t.Context(), pattern(graphs[i%4], i), nil))(t))
		}
		for i, want := range wanted {
			g := graphs[i%4]
			in := pattern(g, i)
			warm.Add(1)
			workers.Go(func() {
				started := sync.OnceFunc(warm.Done)
				defer started()
				for {
					got, err := g.Execute(t.Context(), in, nil)
					if err == nil && !reflect.DeepEqual(got, want) {
						t.Errorf("%s: goroutine %d got another's result", order, i)
					}
					if err == nil && i%10 == 0 {
						err = loadAndRun(t.Context(), d, rt, qnntest.Path(t, "tiny.bin"))
					}
					if err != nil {
						expect.Error(t, err, axle.ErrClosed)
						return
					}
					started()
				}
			})
		}
		warm.Wait()
		closers := map[rune][]io.Closer{'r': {rt}, 'c': {c}, 'g': {graphs[0], graphs[1], graphs[2]}}
		each := func(order string, start func(func())) {
			for _, level := range order {
				for _, closer := range closers[level] {
					start(func() {
						if err := closer.Close(); err != nil {
							t.Error(err)
						}
					})
				}
			}
		}
		if order == "at once" {
			each("rcgrcg", workers.Go)
		} else {
			each(order, func(f func()) { f() })
			wantAlive(t, [3]int64{})
		}
		workers.Wait()
		wantAlive(t, [3]int64{})
	}
}

func loadAndRun(ctx context.Context, d *axle.Device, rt *qnn.Runtime, path string) error {
	c, err := rt.LoadFile(path)
	if err != nil {
		return err
	}
	g, err := c.Graph("")
	if err == nil {
		_, err = g.Run(ctx, d, axle.Full(d, axle.Float32, 1, 8))
	}
	return errors.Join(err, c.Close())
}

// gate is a log that can hold one call inside QNN.
type gate struct {
	armed         chan struct{}
	held, release chan struct{}
}

func (*gate) Enabled(context.Context, slog.Level) bool { return true }
func (g *gate) WithAttrs([]slog.Attr) slog.Handler     { return g }
func (g *gate) WithGroup(string) slog.Handler          { return g }
func (g *gate) Handle(context.Context, slog.Record) error {
	select {
	case <-g.armed:
		close(g.held)
		<-g.release
	default:
	}
	return nil
}

func TestConcurrentCallsWaitOnlyForTheirOwnGraph(t *testing.T) {
	log := &gate{make(chan struct{}, 1), make(chan struct{}), make(chan struct{})}
	rt := open(t, qnn.WithLogger(slog.New(log), slog.LevelDebug))
	c, g := load(t, rt, "tiny")
	twin := must(c.Graph(""))(t)
	_, other := load(t, rt, "mlp")

	log.armed <- struct{}{}
	executed, closed := make(chan error), make(chan error)
	go func() {
		_, err := g.Execute(t.Context(), pattern(g, 0), nil)
		executed <- err
	}()
	<-log.held

	brief, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	_, err := twin.Execute(brief, pattern(g, 0), nil)
	expect.Error(t, err, context.DeadlineExceeded)
	if _, err := other.Execute(t.Context(), pattern(other, 0), nil); err != nil {
		t.Error(err)
	}
	go func() { closed <- c.Close() }()
	select {
	case <-closed:
		t.Fatal("Close did not wait for the call in flight")
	case <-time.After(30 * time.Millisecond):
	}
	close(log.release)
	if err := errors.Join(<-executed, <-closed); err != nil {
		t.Error(err)
	}
}
