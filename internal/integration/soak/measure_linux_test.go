package soak

import (
	"bytes"
	"os"
	"runtime"
	"testing"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/file/diskcache"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// measure reads every gauge while the engines are idle.
func measure(t *testing.T, engines []engine, cache string) readings {
	for range 3 { // one cleanup may let go of what the next frees
		lazy.Collect()
	}
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	entries := func(folder string) int64 { return int64(len(expect.Must(os.ReadDir(folder)))) }
	all := readings{
		{name: "resident KiB", value: int64(devicetest.Resident(t) >> 10), slack: 8 << 10},
		{name: "Go heap KiB", value: int64(heap.HeapAlloc >> 10), slack: 1 << 10},
		{name: "C heap KiB", value: mallocBytes() >> 10, slack: 2 << 10},
		{name: "mappings", value: int64(bytes.Count(expect.Must(os.ReadFile("/proc/self/maps")), []byte("\n"))), slack: 50},
		{name: "threads", value: entries("/proc/self/task"), slack: 2},
		{name: "goroutines", value: int64(runtime.NumGoroutine()), slack: 2},
		{name: "open files", value: entries("/proc/self/fd")},
		{name: "DLPack buffers", value: dlpack.Live().Buffers, slack: 2},
	}
	var stored int64
	files := expect.Must(os.ReadDir(cache))
	for _, f := range files {
		if info, err := f.Info(); err == nil {
			stored += info.Size()
		}
	}
	all = append(all,
		reading{name: "disk files", value: int64(len(files)), bound: diskcache.MaxFiles + 1}, // one may be in the writing
		reading{name: "disk KiB", value: stored >> 10, bound: diskcache.MaxBytes >> 10})
	for _, e := range engines {
		s := e.Device.Stats()
		all = append(all,
			reading{name: e.name + " buffers", value: s.BuffersLive, slack: 4},
			reading{name: e.name + " pooled KiB", value: s.BytesPooled >> 10, slack: 4 << 10})
		for _, c := range e.caches() {
			all = append(all, reading{name: e.name + " " + c.name, value: int64(c.entries.Len()), bound: int64(*c.limit)})
		}
	}
	return all
}

// mallocBytes is what the libraries have allocated and not freed, or zero if the C library does not say.
func mallocBytes() int64 {
	libc, err := native.Open("libc.so.6", false)
	if err != nil || libc.Symbol("mallinfo2") == 0 {
		return 0
	}
	var mallinfo func() struct{ Arena, Free, Small, Maps, Mapped, Most, SmallFree, Used, Unused, Top int64 }
	native.Bind(&mallinfo, libc.Symbol("mallinfo2"))
	info := mallinfo()
	return info.Used + info.Mapped
}
