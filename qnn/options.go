package qnn

import (
	"fmt"
	"log/slog"

	"github.com/axle/axle/internal/native/qnnapi"
)

// Option changes how QNN's libraries are found and started.
type Option func(*options)

type options struct {
	backend, system string
	logger          *slog.Logger
	level           slog.Level
	performance     Performance
}

func gather(opts []Option) options {
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if o.backend == "" {
		o.backend = "htp"
	}
	return o
}

// WithBackend picks the back end: "htp" (the NPU, and the default), "cpu", "gpu", the path of a back end's library,
// or the folder that holds HTP's. A name is looked for under $QNN_SDK_ROOT if that is set, and otherwise in
// the active Python environment; then the system's loader is asked.
func WithBackend(backend string) Option { return func(o *options) { o.backend = backend } }

// WithSystemLibrary gives the path or folder of QnnSystem, the library that reads a binary's description.
// Without it, that is looked for beside the back end, and then in the same places.
func WithSystemLibrary(path string) Option { return func(o *options) { o.system = path } }

// WithLogger sends QNN's messages of at least the given level to l, which may be called from any thread and must not
// call this package. QNN's verbose level is slog.LevelDebug, and its debug level is four below that.
// QNN has one log for each library, so l also gets what other runtimes of the same back end cause.
func WithLogger(l *slog.Logger, level slog.Level) Option {
	return func(o *options) { o.logger, o.level = l, level }
}

// WithPerformance holds the NPU's clocks at a mode for as long as the runtime is open.
// On a back end other than HTP, a mode is axle.ErrUnsupported.
func WithPerformance(mode Performance) Option { return func(o *options) { o.performance = mode } }

// Performance trades the NPU's power for speed. The empty mode leaves that to the system.
type Performance string

// The modes, from the fastest.
const (
	Burst      Performance = "burst"       // the highest clocks, which heat may not allow for long
	Sustained  Performance = "sustained"   // high clocks, for continuous work
	Balanced   Performance = "balanced"    // middling clocks, which follow the load
	PowerSaver Performance = "power-saver" // low clocks, which follow the load
)

var votes = map[Performance]*qnnapi.Power{
	"":         nil,
	Burst:      {Corner: qnnapi.CornerMax, SleepLatency: 40},
	Sustained:  {Corner: qnnapi.CornerTurbo, SleepLatency: 100},
	Balanced:   {Corner: qnnapi.CornerNomPlus, SleepLatency: 1000, Scaling: true},
	PowerSaver: {Corner: qnnapi.CornerSVS, SleepLatency: 1000, Scaling: true},
}

// Check returns an error unless p is empty or one of the modes.
func (p Performance) Check() error {
	if _, ok := votes[p]; !ok {
		return fmt.Errorf("there is no performance mode %q; use %s, %s, %s or %s", string(p), Burst, Sustained, Balanced, PowerSaver)
	}
	return nil
}
