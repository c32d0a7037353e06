package cpu

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func withProcs(t *testing.T, n int) {
	old := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(old) })
}

type codeFunc func(first, end int) error

func (codeFunc) Release() {}

func (f codeFunc) run(_ *task, _ *scratch, first, end int) error { return f(first, end) }

func taskOf(ctx context.Context, f codeFunc) *task {
	return &task{threads: everyThread, ctx: ctx, code: f, idle: make(chan struct{}, 1)}
}

func TestConcurrentCallersRunEachGroupOnce(t *testing.T) {
	withProcs(t, 6)
	var w workers
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			var visits []int
			task := taskOf(t.Context(), func(first, end int) error {
				for g := first; g < end; g++ {
					visits[g]++
				}
				if first%7 == 3 {
					time.Sleep(2 * spinFor)
				}
				return nil
			})
			for round := range 40 * (caller + 1) {
				visits = make([]int, 1+round*37%301)
				if err := w.do(task, len(visits), time.Duration(round)*10*time.Microsecond); err != nil {
					t.Error(err)
				}
				for g, n := range visits {
					if n != 1 {
						t.Errorf("group %d of %d ran %d times", g, len(visits), n)
					}
				}
			}
		})
	}
	callers.Wait()
}

func TestThreadsAreUsedUpToTheLimit(t *testing.T) {
	withProcs(t, 4)
	for threads, want := range map[int]int32{0: 4, 1: 1, 3: 3, 9: 4} {
		var inside, over atomic.Int32
		full := make(chan struct{})
		filled := sync.OnceFunc(func() { close(full) })
		w := workers{threads: threads}
		err := w.do(taskOf(t.Context(), func(int, int) error {
			defer inside.Add(-1)
			if n := inside.Add(1); n == want {
				filled()
			} else if n > want {
				over.Store(n)
			}
			select {
			case <-full:
				time.Sleep(spinFor)
				return nil
			case <-time.After(time.Minute):
				return errors.New("too few threads came")
			}
		}), 32, time.Second)
		if err != nil || over.Load() != 0 {
			t.Errorf("threads %d: %d ran at once; error %v", threads, over.Load(), err)
		}
	}
}

func TestFailureStopsATask(t *testing.T) {
	withProcs(t, 3)
	for _, want := range []error{context.Canceled, io.EOF} {
		ctx, cancel := context.WithCancel(t.Context())
		var chunks atomic.Int32
		err := new(workers).do(taskOf(ctx, func(int, int) error {
			chunks.Add(1)
			if errors.Is(want, io.EOF) {
				return io.EOF
			}
			cancel()
			return nil
		}), 1000, time.Second)
		cancel()
		if !errors.Is(err, want) || chunks.Load() > 3 {
			t.Errorf("got %v after %d chunks, want %v", err, chunks.Load(), want)
		}
	}
}
