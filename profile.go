package axle

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/axle/axle/internal/device"
)

// Profile is where a device's time went.
type Profile struct {
	Kernels []KernelProfile // the dearest first

	device string
	events []device.Event
}

// KernelProfile adds up the launches of one kernel on one set of shapes.
type KernelProfile struct {
	Name     string // for people: its wording may change between releases
	DType    DType  // of its main operands; zero for a copy or a whole loop
	Launches int64
	Time     time.Duration // by the device's own clock

	// Bytes counts each buffer of each launch once, even one that is read only in part.
	// Flops is exact for a matrix product, and otherwise a rough count of instructions.
	Bytes, Flops int64

	_ struct{}
}

// mostTraced bounds the launches that a Profile remembers one by one.
const mostTraced = 1 << 20

// Profile calls f, waits for the device, and returns the time of each kernel that any goroutine launched on d meanwhile.
// Tensors are lazy, so f has to read or Eval its results. An error from f is returned as it is.
//
// Kernels that would overlap on a GPU run one after another while they are timed. Transfers are left out.
// A device without a clock for its kernels, such as XLA's, gives ErrUnsupported and does not call f.
func (d *Device) Profile(ctx context.Context, f func() error) (*Profile, error) {
	var (
		r    = recorder{places: make(map[string]int)}
		stop func()
	)
	err := d.err()
	if err == nil && f == nil {
		err = errNilFunc
	}
	if err == nil {
		err = d.lazy.Use(func(drv device.Device) (err error) {
			profiler, ok := drv.(device.Profiler)
			if !ok {
				return device.ErrNoProfile
			}
			stop, err = profiler.Observe(r.note)
			return err
		})
	}
	if err != nil {
		return nil, describe("Profile", "", err)
	}
	if err := func() error { defer stop(); return f() }(); err != nil {
		return nil, err
	}
	if err := d.lazy.Use(func(drv device.Device) error { return drv.Wait(ctx, nil) }); err != nil {
		return nil, describe("Profile", "", err)
	}
	return r.finish(d.String()), nil
}

// recorder gathers a Profile.
type recorder struct {
	mu      sync.Mutex
	profile Profile
	places  map[string]int // in profile.Kernels; nil once finished
}

func (r *recorder) note(events []device.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.places == nil {
		return // another goroutine's launch has outlasted the profile
	}
	p := &r.profile
	p.events = append(p.events, events[:min(len(events), mostTraced-len(p.events))]...)
	for _, e := range events {
		place, ok := r.places[e.Name]
		if !ok {
			place, r.places[e.Name] = len(p.Kernels), len(p.Kernels)
			p.Kernels = append(p.Kernels, KernelProfile{Name: e.Name, DType: DType(e.DType)})
		}
		k := &p.Kernels[place]
		k.Launches++
		k.Time += e.End - e.Start
		k.Bytes += int64(e.Bytes)
		k.Flops += int64(e.Flops)
	}
}

func (r *recorder) finish(name string) *Profile {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.profile
	p.device, r.places = name, nil
	slices.SortStableFunc(p.Kernels, func(a, b KernelProfile) int { return cmp.Compare(b.Time, a.Time) })
	slices.SortStableFunc(p.events, func(a, b device.Event) int { return cmp.Compare(a.Start, b.Start) })
	return &p
}

// traceEvent is an entry of the Trace Event Format, whose times are in microseconds.
type traceEvent struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur"`
	Args     map[string]any `json:"args"`
}

// WriteTrace writes the launches, up to the first 1,048,576, as JSON in the Trace Event Format, which Perfetto opens.
func (p *Profile) WriteTrace(w io.Writer) (err error) {
	if p == nil {
		p = new(Profile)
	}
	write := func(before string, e traceEvent) {
		text, failure := json.Marshal(e)
		if err = cmp.Or(err, failure); err == nil {
			_, err = w.Write(append([]byte(before), text...))
		}
	}
	write(`{"displayTimeUnit":"ns","traceEvents":[`+"\n", traceEvent{Name: "process_name", Phase: "M", Process: 1, Args: map[string]any{"name": p.device}})
	var busyUntil []time.Duration // by track, since the events of one may not overlap
	for _, e := range p.events {
		track := slices.IndexFunc(busyUntil, func(end time.Duration) bool { return end <= e.Start })
		if track < 0 {
			track, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[track] = e.End
		write(",\n", traceEvent{
			Name: e.Name, Phase: "X", Process: 1, Thread: track + 1,
			Start: float64(e.Start-p.events[0].Start) / 1e3, Duration: float64(e.End-e.Start) / 1e3,
			Args: map[string]any{"bytes": e.Bytes, "flops": e.Flops},
		})
	}
	if err == nil {
		_, err = io.WriteString(w, "\n]}\n")
	}
	return describe("WriteTrace", "", err)
}
