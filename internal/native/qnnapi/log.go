package qnnapi

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// levels holds what QNN's levels from 1 on are in slog.
var levels = []slog.Level{slog.LevelError, slog.LevelWarn, slog.LevelInfo, slog.LevelDebug, slog.LevelDebug - 4}

// logSink receives a library's log. QNN's callback does not say whose message it brings,
// so a library has one for as long as the process lasts, and passes each message to all its listeners.
type logSink struct {
	handle uintptr

	errors    atomic.Uint64 // how many there have been
	mu        sync.Mutex
	recent    [4]string   // the last errors, in a ring
	listeners []*listener // replaced, never changed
}

type listener struct {
	logger *slog.Logger
	level  slog.Level
}

func (lib *library) startLog(file *native.Library) error {
	format, err := formatter(file)
	if err != nil {
		return err
	}
	sink := new(logSink)
	callback := native.Callback(func(text, level, _, args uintptr) uintptr {
		var line [2048]byte
		format(&line[0], uintptr(len(line)), text, args)
		sink.record(int(uint32(level)), native.GoString(&line[0]))
		return 0
	})
	err = lib.change(func() error { return lib.call(logCreate, callback, 1, uintptr(unsafe.Pointer(&sink.handle))) })
	lib.log = sink
	if errors.Is(err, fault.ErrUnsupported) {
		return nil
	}
	return err
}

// formatter returns C's vsnprintf. On every platform here, a va_list is passed as one pointer.
func formatter(file *native.Library) (func(dst *byte, size, format, args uintptr), error) {
	var address uintptr
	if runtime.GOOS != "windows" {
		return func(dst *byte, size, format, args uintptr) {
			native.Call(address, uintptr(unsafe.Pointer(dst)), size, format, args)
		}, file.Resolve(map[string]*uintptr{"vsnprintf": &address})
	}
	crt, err := native.Open("ucrtbase.dll", false)
	if err != nil {
		return nil, err
	}
	const truncate = 2 // _CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR
	return func(dst *byte, size, format, args uintptr) {
		native.Call(address, truncate, uintptr(unsafe.Pointer(dst)), size, format, 0, args)
	}, crt.Resolve(map[string]*uintptr{"__stdio_common_vsprintf": &address})
}

func (sink *logSink) record(qnnLevel int, text string) {
	level := levels[min(max(qnnLevel, 1), len(levels))-1]
	if text = strings.TrimSpace(text); len(text) > 3 && text[0] == '<' && text[2] == '>' {
		text = strings.TrimSpace(text[3:]) // the level again, as in "<E>"
	}
	sink.mu.Lock()
	if level == slog.LevelError {
		sink.recent[(sink.errors.Add(1)-1)%uint64(len(sink.recent))] = text
	}
	listeners := sink.listeners
	sink.mu.Unlock()
	for i, l := range listeners {
		told := func(other *listener) bool { return other.logger == l.logger && level >= other.level }
		if level >= l.level && !slices.ContainsFunc(listeners[:i], told) {
			l.logger.Log(context.Background(), level, text, "source", "qnn")
		}
	}
}

func (sink *logSink) mark() uint64 {
	if sink == nil {
		return 0
	}
	return sink.errors.Load()
}

// since returns the last few errors that were logged after a mark.
func (sink *logSink) since(mark uint64) (lines []string) {
	if sink == nil {
		return nil
	}
	sink.mu.Lock()
	defer sink.mu.Unlock()
	end, size := sink.errors.Load(), uint64(len(sink.recent))
	for i := end - min(end-mark, size); i < end; i++ {
		lines = append(lines, strings.TrimSuffix(sink.recent[i%size], "."))
	}
	return lines
}

// listen adds or removes a listener, and asks the library for no more than the listeners want. It needs lib.setup.
func (lib *library) listen(l *listener, on bool) error {
	sink := lib.log
	if l.logger == nil || sink.handle == 0 {
		return nil
	}
	listeners := slices.DeleteFunc(slices.Clone(sink.listeners), func(other *listener) bool { return other == l })
	if on {
		listeners = append(listeners, l)
	}
	sink.mu.Lock()
	sink.listeners = listeners
	sink.mu.Unlock()
	wanted := 1
	for _, l := range listeners {
		for wanted < len(levels) && levels[wanted] >= l.level {
			wanted++
		}
	}
	return lib.call(logSetLogLevel, sink.handle, uintptr(wanted))
}
