package qnnapi_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/native/qnnapi"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/internal/testing/workload"
	"github.com/axle/axle/qnn"
)

const outOfMemory, lost = 1002, 1007

func TestEveryCallFailsUnderMixedWork(t *testing.T) {
	open := workload.Prepare(t, "qnn")
	var faults workload.Faults
	var mu sync.Mutex
	live := map[string]int{}
	qnnapi.Sabotage(t, func(name string) uintptr {
		mu.Lock()
		defer mu.Unlock()
		// To refuse to free would be the test's own leak.
		if kind, frees := strings.CutSuffix(name, "Free"); frees {
			live[kind]--
		} else if faults.Strike(name) {
			return outOfMemory
		} else if kind, _, makes := strings.Cut(name, "Create"); makes {
			live[kind]++
		}
		return 0
	})
	t.Log(faults.Sweep(t, open, axle.ErrOutOfMemory))
	expect.Same(t, live, map[string]int{"backend": 0, "device": 0, "context": 0, "systemContext": 0})
	if s := qnn.ReadStats(); s.Runtimes.Alive+s.Contexts.Alive+s.Graphs.Alive != 0 {
		t.Errorf("some are still alive: %+v", s)
	}
}

// Package model takes none of these steps twice on one runtime, and passes neither option.
func TestEachStepCanBeTriedAgain(t *testing.T) {
	path := qnntest.Path(t, "tiny.bin")
	var failing string
	qnnapi.Sabotage(t, func(name string) uintptr {
		if name != failing {
			return 0
		}
		failing = ""
		return lost
	})
	fails := func(name string, step func() error) {
		failing = name
		if err := step(); !errors.Is(err, axle.ErrDeviceLost) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s failed, and the error is %v", name, err)
		}
	}
	options := []qnn.Option{qnn.WithPerformance(qnn.Burst), qnn.WithLogger(slog.New(slog.DiscardHandler), slog.LevelWarn)}
	for _, name := range []string{"logSetLogLevel", "deviceGetInfrastructure", "createPowerConfigId", "setPowerConfig"} {
		fails(name, func() error { return expect.Failure(qnn.Open(options...)) })
	}
	rt := expect.Must(qnn.Open(options...))
	fails("contextCreateFromBinary", func() error { return expect.Failure(rt.LoadFile(path)) })
	c := expect.Must(rt.LoadFile(path))
	fails("graphRetrieve", func() error { return expect.Failure(c.Graph("")) })
	expect.OK(t, expect.Failure(expect.Must(c.Graph("")).Execute(t.Context(), [][]byte{make([]byte, 8)}, nil)))
	fails("destroyPowerConfigId", rt.Close)
	expect.OK(t, rt.Close())
}

func TestCancellingLeavesAnExecutionBehind(t *testing.T) {
	e := expect.Must(workload.Prepare(t, "qnn").Start())
	ctx, cancel := context.WithCancel(t.Context())
	held := make(chan struct{})
	qnnapi.Sabotage(t, func(name string) uintptr {
		if name == "graphExecute" {
			cancel()
			<-held
		}
		return 0
	})
	random := rand.New(rand.NewPCG(1, 2))
	if err := e.Jobs[0].Run(ctx, random); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(held)
	expect.OK(t, errors.Join(e.RunAll(t.Context(), random), e.Close()))
}
