package qnnapi

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// table is a copy of one of QNN's function tables.
type table struct {
	path  string
	slots []uintptr
	log   *logSink // nil if the library does not log
}

// faults, if a test sets it, is given the name of each call. Any answer but zero is returned in place of making it.
var faults atomic.Pointer[func(name string) uintptr]

// call calls a function, under the rules of native.Call.
//
//go:uintptrescapes
func (t *table) call(f function, args ...uintptr) error {
	address := t.slots[f.slot]
	if address == 0 {
		return fault.New(fault.ErrUnsupported, "%s does not implement %s", t.path, f.name)
	}
	mark := t.log.mark()
	var result uintptr
	if injected := faults.Load(); injected != nil {
		result = (*injected)(f.name)
	}
	if result == 0 {
		result = native.Call(address, args...)
	}
	if result == 0 {
		return nil
	}
	return check(f, result, t.log.since(mark))
}

// library is a back end's library, of which a process has one for each file.
type library struct {
	table
	backendID uint32
	api       version

	// setup is held to make or free a handle. A back end shares state among its handles, and may load more code.
	setup sync.Mutex
}

// libraries maps the address of QnnInterface_getProviders, which is the same by any path, to its library.
var libraries = struct {
	sync.Mutex
	at map[uintptr]*library
}{at: map[uintptr]*library{}}

func libraryOf(file *native.Library) (*library, error) {
	const entry = "QnnInterface_getProviders"
	libraries.Lock()
	defer libraries.Unlock()
	if lib := libraries.at[file.Symbol(entry)]; lib != nil {
		return lib, nil
	}
	p, err := findProvider(file, entry, 2, func(p *provider) version { return p.core })
	if err != nil {
		return nil, err
	}
	lib := &library{table: table{path: file.Path, slots: slices.Clone(p.table[:])}, backendID: p.backendID, api: p.core}
	if err := lib.startLog(file); err != nil {
		return nil, err
	}
	libraries.at[file.Symbol(entry)] = lib
	return lib, nil
}

// change runs f, which makes or frees handles.
func (lib *library) change(f func() error) (err error) {
	lib.setup.Lock()
	defer lib.setup.Unlock()
	native.Guard(func() { err = f() })
	return err
}

func findProvider[P any](file *native.Library, entry string, major uint32, versionOf func(*P) version) (*P, error) {
	var address uintptr
	if err := file.Resolve(map[string]*uintptr{entry: &address}); err != nil {
		return nil, err
	}
	var offered list[*P]
	var err error
	native.Guard(func() {
		t := table{path: file.Path, slots: []uintptr{address}}
		err = t.call(function{0, entry}, uintptr(unsafe.Pointer(&offered.first)), uintptr(unsafe.Pointer(&offered.count)))
	})
	if err != nil {
		return nil, err
	}
	return newestOf(file.Path, offered.items(), major, versionOf)
}

// newestOf picks among interfaces. Within a major version, slots are only ever appended.
func newestOf[P any](path string, offered []*P, major uint32, versionOf func(*P) version) (best *P, err error) {
	var versions []string
	for _, p := range offered {
		v := versionOf(p)
		versions = append(versions, v.String())
		if v.major == major && (best == nil || v.minor > versionOf(best).minor) {
			best = p
		}
	}
	if best == nil {
		return nil, fault.New(fault.ErrUnsupported, "%s has interface versions [%s], and axle needs %d.x",
			path, strings.Join(versions, " "), major)
	}
	return best, nil
}

func (v version) String() string { return fmt.Sprintf("%d.%d.%d", v.major, v.minor, v.patch) }
