package pjrt

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/expect"
)

// Saboteur stands between axle and every entry of a plugin's table. It fails calls, and counts the plugin's objects.
type Saboteur struct {
	real      plugin
	strike    func(name string) bool
	exhausted bool

	mu   sync.Mutex
	live map[string]int
}

var saboteur *Saboteur

// standIns are made once, since callbacks are never freed.
var standIns []uintptr

// Sabotage lasts until the test ends. The errors are the plugin's own, and say that memory is exhausted if that is set.
func Sabotage(t *testing.T, platform string, exhausted bool, strike func(name string) bool) *Saboteur {
	p := expect.Must(loadPlugin(search(platform, "")))
	saboteur = &Saboteur{real: *p, strike: strike, exhausted: exhausted, live: map[string]int{}}
	for slot := len(standIns); slot < len(p.functions); slot++ {
		standIns = append(standIns, native.Callback(func(args uintptr) uintptr { return saboteur.call(slot, args) }))
	}
	p.functions = standIns[:len(p.functions)]
	t.Cleanup(func() { p.functions = saboteur.real.functions })
	return saboteur
}

// frees maps the entries that cannot fail for a sound call to what they free.
var frees = map[int]string{
	errorDestroy.slot: "errors", errorMessage.slot: "", errorGetCode.slot: "", eventDestroy.slot: "events", clientDestroy.slot: "clients",
	executableDestroy.slot: "executables", loadedExecutableDestroy.slot: "loaded", bufferDestroy.slot: "buffers",
	bufferDecreaseExternalReferenceCount.slot: "references",
}

var makes = map[int][]string{
	clientCreate.slot: {"clients"}, clientCompile.slot: {"loaded"}, executableDeserializeAndLoad.slot: {"loaded"},
	loadedExecutableGetExecutable.slot: {"executables"}, clientBufferFromHostBuffer.slot: {"buffers", "events"},
	loadedExecutableExecute.slot: {"events"}, bufferCopyToDevice.slot: {"buffers"}, bufferReadyEvent.slot: {"events"},
	bufferToHostBuffer.slot: {"events"}, bufferCopyRawToHost.slot: {"events"}, bufferIncreaseExternalReferenceCount.slot: {"references"},
	clientCreateUninitializedBuffer.slot: {"buffers"}, clientCreateViewOfDeviceBuffer.slot: {"buffers"},
}

func (s *Saboteur) call(slot int, args uintptr) uintptr {
	function := s.real.functions[slot]
	if kind, ok := frees[slot]; ok {
		s.count(kind, -1)
		status := native.Call(function, args)
		if slot == errorGetCode.slot && s.exhausted {
			argsAt[codeArgs](args).code = resourceExhausted
		}
		return status
	}
	if s.strike("PJRT_" + entries[slot]) {
		if slot == eventAwait.slot { // the work that fails has ended
			_, _ = eventAwait.call(&s.real, *argsAt[handleArgs](args))
		}
		// The plugin refuses arguments of no size, and names the function.
		(*header)(native.Pointer(args)).size = 0
	}
	status := native.Call(function, args)
	if status != 0 {
		s.count("errors", 1)
		return status
	}
	for _, kind := range makes[slot] {
		s.count(kind, 1)
	}
	if slot == loadedExecutableExecute.slot {
		for result := *argsAt[executeArgs](args).outputs; *result != 0; result = (*handle)(unsafe.Add(unsafe.Pointer(result), unsafe.Sizeof(*result))) {
			s.count("buffers", 1)
		}
	}
	return 0
}

func argsAt[Args any](address uintptr) *Args { return &(*frame[Args])(native.Pointer(address)).args }

func (s *Saboteur) count(kind string, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live[kind] += change; s.live[kind] == 0 || kind == "" {
		delete(s.live, kind)
	}
}

// Leaks is an error unless each object has been destroyed once.
func (s *Saboteur) Leaks() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.live) > 0 {
		return fmt.Errorf("made and not destroyed: %v", s.live)
	}
	return nil
}

// Fallible names the entries that axle calls and that can fail.
func Fallible() (names []string) {
	for _, slot := range slices.Sorted(maps.Keys(entries)) {
		if _, ok := frees[slot]; !ok {
			names = append(names, "PJRT_"+entries[slot])
		}
	}
	return names
}

// Caller calls a plugin through the pointers that a device gives out.
type Caller struct {
	plugin         *plugin
	client, device handle
}

// NewCaller finds the plugin's functions by itself.
func NewCaller(api, client, device uintptr) Caller {
	t := (*table)(native.Pointer(api))
	functions := unsafe.Slice((*uintptr)(unsafe.Add(unsafe.Pointer(t), unsafe.Sizeof(*t))), bufferIsDeleted.slot)
	return Caller{&plugin{minor: int(t.minor), functions: functions}, handle(client), handle(device)}
}

// Upload returns a new PJRT_Buffer.
func (c Caller) Upload(element int32, values []float32, shape ...int) uintptr {
	a := expect.Must(clientBufferFromHostBuffer.call(c.plugin, uploadArgs{
		client: c.client, data: (*byte)(unsafe.Pointer(&values[0])), element: element, dims: spanOf(shape), device: c.device,
	}))
	c.plugin.destroy(eventDestroy, a.done)
	return uintptr(a.buffer)
}

// Delete frees a buffer's memory, and leaves its handle.
func (c Caller) Delete(buffer uintptr) {
	c.plugin.destroy(function[handleArgs]{slot: bufferIsDeleted.slot - 1, frames: bufferDestroy.frames}, handle(buffer))
}

// Destroy frees a buffer.
func (c Caller) Destroy(buffer uintptr) { c.plugin.destroy(bufferDestroy, handle(buffer)) }
