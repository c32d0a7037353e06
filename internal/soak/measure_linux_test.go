package soak

import (
	"bytes"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/devicetest"
	"github.com/axle/axle/internal/diskcache"
	"github.com/axle/axle/internal/expect"
	"github.com/axle/axle/internal/lazy"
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
		if strings.HasPrefix(e.Device.String(), e.name) {
			all = append(all, caches(e.name, reflect.ValueOf(bridge.Device(e.Device)), "", map[uintptr]bool{})...)
		}
	}
	return all
}

// caches finds every lru.Cache that a device reaches through its own fields, so that a new one is watched too.
func caches(engine string, v reflect.Value, field string, seen map[uintptr]bool) (found readings) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() || seen[v.Pointer()] {
			return nil
		}
		seen[v.Pointer()] = true
		return caches(engine, v.Elem(), field, seen)
	case reflect.Interface:
		return caches(engine, v.Elem(), field, seen)
	case reflect.Struct:
		switch from := v.Type().PkgPath(); {
		case strings.HasSuffix(from, "/internal/lru"):
			return readings{{name: engine + " " + field, value: int64(v.FieldByName("entries").Len()), bound: v.FieldByName("limit").Int()}}
		case strings.Contains(from, "/axle/"):
			for i := range v.NumField() {
				name := v.Type().Field(i).Name
				if name == "entries" {
					name = field
				}
				found = append(found, caches(engine, v.Field(i), name, seen)...)
			}
		}
	}
	return found
}
