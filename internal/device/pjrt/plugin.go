// Package pjrt drives XLA, or any other compiler that is a PJRT plugin, as an axle device.
package pjrt

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// plugin is a loaded and initialised library, which lasts as long as the process.
type plugin struct {
	path      string
	build     string // tells this file from any other
	minor     int
	table     *table
	functions []uintptr
	streams   *streamExtension // nil if it has none
	gpu       bool
	stablehlo string // the newest version that it reads, if it says

	idleCallback uintptr // a C function that does nothing
}

// plugins maps the address of GetPjrtApi to its plugin, which may be initialised only once.
var plugins = struct {
	sync.Mutex
	byEntry map[uintptr]*plugin
}{byEntry: map[uintptr]*plugin{}}

func loadPlugin(s native.Search) (*plugin, error) {
	s.Before = func(string) {
		// XLA otherwise narrates its start on stderr. JAX quiets it in the same way.
		const level = "TF_CPP_MIN_LOG_LEVEL"
		if os.Getenv(level) == "" {
			_ = os.Setenv(level, "1")
		}
	}
	lib, err := s.Load()
	if err != nil {
		return nil, err
	}
	getAPI := lib.Symbol("GetPjrtApi")
	if getAPI == 0 {
		return nil, fault.New(fault.ErrUnavailable, "%s is not a PJRT plugin: it has no function GetPjrtApi; %s", lib.Path, s.Install)
	}
	plugins.Lock()
	defer plugins.Unlock()
	if p := plugins.byEntry[getAPI]; p != nil {
		return p, nil
	}
	p := &plugin{path: lib.Path, build: lib.Path}
	if info, err := os.Stat(lib.Path); err == nil {
		p.build = fmt.Sprint(lib.Path, " ", info.Size(), " ", info.ModTime().UnixNano())
	}
	native.Guard(func() { err = p.initialise((*table)(native.Pointer(native.Call(getAPI)))) })
	if err != nil {
		return nil, fault.New(fault.ErrUnavailable, "the PJRT plugin %s did not start: %w", lib.Path, err)
	}
	p.idleCallback = findIdleCallback(lib)
	plugins.byEntry[getAPI] = p
	return p, nil
}

func (p *plugin) initialise(t *table) error {
	const start, word = unsafe.Sizeof(*t), unsafe.Sizeof(uintptr(0))
	switch {
	case t == nil || t.size < start+word*uintptr(pluginInitialize.slot):
		return errors.New("it has no table of functions")
	case t.major != 0:
		return fmt.Errorf("its API is version %d.%d, and axle speaks 0.x", t.major, t.minor)
	}
	p.table, p.minor = t, int(t.minor)
	p.functions = unsafe.Slice((*uintptr)(unsafe.Add(unsafe.Pointer(t), start)), (t.size-start)/word)
	for e := t.extension; e != nil; e = e.next {
		p.gpu = p.gpu || e.kind == gpuCustomCalls
		if e.kind == streams {
			p.streams = (*streamExtension)(unsafe.Pointer(e))
		}
	}
	if _, err := pluginInitialize.call(p, struct{}{}); err != nil {
		return err
	}
	if a, err := pluginAttributes.call(p, attributesArgs{}); err == nil {
		for _, v := range a.attributes.slice() {
			if v.kind == intListValue && string(v.name.slice()) == "stablehlo_current_version" {
				parts := unsafe.Slice((*int64)(native.Pointer(uintptr(v.value))), v.size)
				p.stablehlo = strings.ReplaceAll(strings.Trim(fmt.Sprint(parts), "[]"), " ", ".")
			}
		}
	}
	return nil
}

// in reports whether p has the function: an older plugin's table is shorter.
func (f function[Args]) in(p *plugin) bool {
	return f.slot < len(p.functions) && p.functions[f.slot] != 0
}

// invoke returns the arguments as the function left them, and what it returned.
func (f function[Args]) invoke(p *plugin, args Args) (Args, handle) {
	call := f.frames.Get().(*invocation[Args])
	call.native = [2]uintptr{p.functions[f.slot], uintptr(unsafe.Pointer(call.fill(p, args)))}
	status := handle(native.Unary(&call.native))
	args, call.frame = call.args, frame[Args]{}
	f.frames.Put(call)
	return args, status
}

// call is for the functions that return an error, which are nearly all.
func (f function[Args]) call(p *plugin, args Args) (Args, error) {
	if !f.in(p) {
		return args, fault.New(fault.ErrUnsupported, "the PJRT plugin, of API 0.%d, has no PJRT_%s", p.minor, f.name)
	}
	result, status := f.invoke(p, args)
	if status != 0 {
		return result, p.takeError(status)
	}
	return result, nil
}

// quoted is how many bytes are kept at each end of a long message.
const quoted = 600

// takeError converts and destroys a PJRT_Error.
func (p *plugin) takeError(status handle) error {
	defer errorDestroy.invoke(p, handleArgs{status})
	m, _ := errorMessage.invoke(p, textArgs{of: status})
	text := strings.TrimSpace(string(m.text.slice()))
	// A message may quote a whole module, weights and all, between what is wrong and what to do.
	if len(text) > 2*quoted {
		text = strings.ToValidUTF8(text[:quoted]+"\n[...]\n"+text[len(text)-quoted:], "")
	}
	err := errors.New("XLA: " + text)
	switch c, _ := errorGetCode.invoke(p, codeArgs{of: status}); c.code {
	case resourceExhausted:
		return fault.New(fault.ErrOutOfMemory, "%w", err)
	case unimplemented:
		return fault.New(fault.ErrUnsupported, "%w", err)
	}
	return err
}

// destroy frees an object. That fails only for a malformed call, and no caller could act on it.
func (p *plugin) destroy(f function[handleArgs], h handle) { _, _ = f.call(p, handleArgs{h}) }

// text returns a string that describes h.
func (p *plugin) text(f function[textArgs], h handle) (string, error) {
	a, err := f.call(p, textArgs{of: h})
	return string(a.text.slice()), err
}
