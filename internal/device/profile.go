package device

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// Profiler is a Device that may be able to time its kernels.
type Profiler interface {
	// Observe has note called, from any goroutine, with the steps of each launch from now until stop.
	// They have all been noted once a later Wait has returned. note must not call the device, and stop may be called at
	// any time.
	Observe(note func([]Event)) (stop func(), err error)
}

// Stopwatch is a Backend that can time steps.
type Stopwatch interface {
	// HasClock reports whether Time may be called.
	HasClock() bool

	// Time is Run with the steps one after another. Unless it fails or the device is lost, it calls done with a span
	// for each prepared step, before any later Wait returns. That of a step that was skipped is zero.
	Time(ctx context.Context, r Replay, slots []Block, done func([]Span)) error
}

// Span is an interval on the device's clock, which starts at no particular time.
type Span struct{ Start, End time.Duration }

// Work is what a step does. See plan.Step.
type Work struct {
	Name         string
	DType        dtype.T
	Bytes, Flops int
}

// Event is one run of a step.
type Event struct {
	*Work
	Span
}

func workOf(s plan.Step) Work {
	if s.Kernel == nil {
		return Work{Name: "copy", Bytes: s.Bytes}
	}
	return Work{Name: s.Label, DType: s.DType, Bytes: s.Bytes, Flops: s.Flops}
}

// ErrNoProfile is the error of a device that cannot time its kernels.
var ErrNoProfile = fault.New(fault.ErrUnsupported, "the device cannot time its kernels")

type observer = func([]Event)

// observers are the profiles being taken.
type observers struct {
	mu   sync.Mutex
	list atomic.Pointer[[]*observer] // nil if there are none; never changed in place
}

func (o *observers) change(edit func([]*observer) []*observer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var list []*observer
	if old := o.list.Load(); old != nil {
		list = slices.Clone(*old)
	}
	list = edit(list)
	if len(list) == 0 {
		o.list.Store(nil)
	} else {
		o.list.Store(&list)
	}
}

func (d *planned) Observe(note func([]Event)) (stop func(), err error) {
	if watch, ok := d.backend.(Stopwatch); !ok || !watch.HasClock() {
		return nil, ErrNoProfile
	}
	d.observers.change(func(list []*observer) []*observer { return append(list, &note) })
	return func() {
		d.observers.change(func(list []*observer) []*observer {
			return slices.DeleteFunc(list, func(other *observer) bool { return other == &note })
		})
	}, nil
}

// start is Backend.Run, timed if anybody is observing.
func (d *planned) start(ctx context.Context, pass *pass, blocks []Block) error {
	list := d.observers.list.Load()
	if list == nil {
		return d.backend.Run(ctx, pass.replay, blocks)
	}
	return d.backend.(Stopwatch).Time(ctx, pass.replay, blocks, func(spans []Span) {
		var events []Event
		for i, span := range spans {
			if span != (Span{}) {
				events = append(events, Event{Work: &pass.work[i], Span: span})
			}
		}
		for _, note := range *list {
			(*note)(events)
		}
	})
}
