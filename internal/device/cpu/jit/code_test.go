//go:build unix

package jit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/compile/kernel"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

func compile(t testing.TB, g *Generator, k *kernel.Kernel) *Code {
	t.Helper()
	code, err := g.Compile(k)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(code.Release)
	return code
}

func newScratch(t testing.TB, code *Code) unsafe.Pointer {
	f := fence(code.ScratchBytes(), true)
	t.Cleanup(f.free)
	return f.pointer()
}

// churn keeps enough state to fill every register, of every class, and stirs it for a number of rounds.
const churnVectors, churnScalars, churnMasks = 34, 24, 8

func churn(lanes int) *kernel.Kernel {
	const u32 = dtype.Uint32
	b := kernel.NewBuilder("churn", lanes)
	out, rounds, seed := b.Declare(kernel.Mem{Type: u32}), b.Param(dtype.Int32), b.Param(u32)
	lane := b.Convert(u32, b.Lane())
	var words, flags []kernel.Value
	for i := range churnVectors + churnScalars {
		first := b.Op(kernel.Add, seed, b.Int(u32, i))
		if i < churnVectors {
			first = b.Op(kernel.Xor, first, lane)
		}
		words = append(words, b.Var(first))
	}
	for i := range churnMasks {
		flags = append(flags, b.Var(b.Op(kernel.Lt, b.Op(kernel.Xor, lane, seed), b.Int(u32, i))))
	}
	b.For(b.Int(dtype.Int32, 0), rounds, b.Int(dtype.Int32, 1), func(kernel.Value) {
		for i, w := range words {
			x := b.Op(kernel.Add, b.Op(kernel.Mul, b.Get(w), b.Int(u32, 69069)), seed)
			b.Set(w, x)
			if i < churnMasks {
				b.Set(flags[i], b.Op(kernel.Xor, b.Get(flags[i]), b.Op(kernel.Lt, x, b.Int(u32, 1<<31))))
			}
		}
	})
	for i, w := range words {
		x := b.Get(w)
		if i < churnMasks {
			x = b.Select(b.Get(flags[i]), b.Op(kernel.Not, x), x)
		}
		b.Store(out, b.Op(kernel.Add, b.Lane(), b.Int(dtype.Int32, i*lanes)), kernel.None, x)
	}
	return b.Finish()
}

func churned(lanes, rounds int, seed uint32) (out []uint32) {
	for i := range uint32(churnVectors + churnScalars) {
		for lane := range uint32(lanes) {
			x, flag := seed+i, lane^seed < i
			if i < churnVectors {
				x ^= lane
			}
			for range rounds {
				x = x*69069 + seed
				flag = flag != (x < 1<<31)
			}
			if flag && i < churnMasks {
				x = ^x
			}
			out = append(out, x)
		}
	}
	return out
}

// Two runs take turns on one thread, so each finds the other's values in the registers.
func TestSuspendedRunsKeepTheirRegisters(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		const rounds = 9
		lanes := g.target.MaxLanes
		code := compile(t, newGenerator(restless{g.isa}), churn(lanes))
		stopped := make(chan struct{})
		close(stopped)
		var outs [2][]uint32
		var frames [2]unsafe.Pointer
		for i := range outs {
			outs[i], frames[i] = make([]uint32, (churnVectors+churnScalars)*lanes), newScratch(t, code)
			if code.Run([]unsafe.Pointer{unsafe.Pointer(&outs[i][0])}, []uint64{rounds, uint64(i + 1)}, frames[i], 0, 1, stopped) {
				t.Fatal("the run was not suspended")
			}
		}
		for *(*uint64)(unsafe.Add(frames[0], m.FrameResume)) != 0 {
			call(&code.pages[code.entry], frames[0])
			call(&code.pages[code.entry], frames[1])
		}
		for i, got := range outs {
			if want := churned(lanes, rounds, uint32(i+1)); !slices.Equal(got, want) {
				t.Errorf("run %d gave %x, want %x", i, got, want)
			}
		}
	})
}

// The collector has to stop every goroutine, so this hangs unless an endless kernel gives way.
func TestEndlessKernelYieldsAndCancels(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		b := kernel.NewBuilder("endless", 1)
		mem, zero := b.Declare(kernel.Mem{Type: dtype.Int64}), b.Int(dtype.Int32, 0)
		b.Loop(func() {
			b.Store(mem, zero, kernel.None, b.Op(kernel.Add, b.Load(mem, zero, kernel.None), b.Int(dtype.Int64, 1)))
		})
		code := compile(t, g, b.Finish())
		scratch, rounds := newScratch(t, code), new(int64)
		started, cancel, finished := make(chan struct{}), make(chan struct{}), make(chan bool)
		go func() {
			close(started)
			finished <- code.Run([]unsafe.Pointer{unsafe.Pointer(rounds)}, nil, scratch, 0, 1, cancel)
		}()
		<-started
		runtime.GC()
		runtime.GC()
		close(cancel)
		if <-finished || *rounds == 0 {
			t.Errorf("the run claims to have finished, or did nothing: %d rounds", *rounds)
		}
	})
}

func TestConcurrentRunsSurviveProfilingAndCollection(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		if pprof.StartCPUProfile(io.Discard) == nil {
			defer pprof.StopCPUProfile()
		}
		if trace.Start(io.Discard) == nil {
			defer trace.Stop()
		}
		const rounds = 20000
		lanes := g.target.MaxLanes
		code, want := compile(t, g, churn(lanes)), churned(lanes, rounds, 7)
		var runs sync.WaitGroup
		for range 4 {
			scratch := newScratch(t, code)
			runs.Go(func() {
				for range 20 {
					got := make([]uint32, len(want))
					code.Run([]unsafe.Pointer{unsafe.Pointer(&got[0])}, []uint64{rounds, 7}, scratch, 0, 3, nil)
					if !slices.Equal(got, want) {
						t.Error("a run went wrong")
					}
					runtime.GC()
					_ = pprof.Lookup("goroutine").WriteTo(io.Discard, 2)
				}
			})
		}
		runs.Wait()
	})
}

// protection is that of the mapping that holds address, as Linux lists it, or "".
func protection(t *testing.T, address uintptr) string {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Skip(err)
	}
	for line := range bytes.Lines(maps) {
		var from, to uintptr
		var rights string
		if _, err := fmt.Sscanf(string(line), "%x-%x %s", &from, &to, &rights); err == nil && from <= address && address < to {
			return rights
		}
	}
	return ""
}

func TestCodeIsNotWritableAndIsFreed(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		code := compile(t, g, churn(1))
		address := uintptr(unsafe.Pointer(&code.pages[0]))
		if got := protection(t, address); got != "r-xp" {
			t.Errorf("the code's pages are %q", got)
		}
		code.Release()
		if got := protection(t, address); strings.Contains(got, "x") {
			t.Errorf("released pages are %q", got)
		}
	})
}

func TestRunDoesNotAllocate(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		code, out := compile(t, g, churn(1)), make([]uint32, churnVectors+churnScalars)
		scratch := newScratch(t, code)
		run := func() { code.Run([]unsafe.Pointer{unsafe.Pointer(&out[0])}, []uint64{1, 1}, scratch, 0, 1, nil) }
		if n := testing.AllocsPerRun(10, run); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestRefusals(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		transcendental := kernel.NewBuilder("exp", 1)
		transcendental.Op(kernel.Exp, transcendental.Param(dtype.Float32))
		huge := kernel.NewBuilder("huge", 2)
		huge.Declare(kernel.Mem{Space: kernel.Local, Type: dtype.Float64, Len: 1 << 27})
		for _, b := range []*kernel.Builder{transcendental, huge, kernel.NewBuilder("wide", 2*g.target.MaxLanes)} {
			k := b.Finish()
			if _, err := g.Compile(k); !errors.Is(err, fault.ErrUnsupported) {
				t.Errorf("%s: %v", k.Name, err)
			}
		}
	})
}
