package qnn

import (
	"errors"

	"github.com/axle/axle/internal/native/qnnapi"
)

// Runtime is a started back end, with its device if it has one.
type Runtime struct {
	life    *life
	backend *qnnapi.Backend
	system  *qnnapi.System
	info    RuntimeInfo
}

// RuntimeInfo describes a runtime.
type RuntimeInfo struct {
	_ struct{}

	Backend                string // "htp", "cpu", "gpu", or another back end's number
	Library, SystemLibrary string
	BuildID                string // the SDK's version
	APIVersion             string // of the interface in use
	HasDevice              bool
}

// Open starts a back end. A library that is missing is axle.ErrUnavailable.
func Open(opts ...Option) (*Runtime, error) {
	rt, err := open(gather(opts))
	return rt, failed("open QNN", err)
}

func open(o options) (*Runtime, error) {
	if err := o.performance.Check(); err != nil {
		return nil, err
	}
	b, err := qnnapi.OpenBackend(qnnapi.Config{Backend: o.backend, Logger: o.logger, Level: o.level, Power: votes[o.performance]})
	if err != nil {
		return nil, err
	}
	system, err := qnnapi.OpenSystem(o.system, b.Path)
	if err != nil {
		return nil, errors.Join(err, b.Free())
	}
	rt := &Runtime{backend: b, system: system, info: RuntimeInfo{
		Backend: b.Kind, Library: b.Path, SystemLibrary: system.Path(),
		BuildID: b.BuildID, APIVersion: b.APIVersion, HasDevice: b.HasDevice,
	}}
	rt.life = begin(rt, &life{kind: "runtime", count: &stats.Runtimes, free: b.Free})
	return rt, nil
}

// Info describes the runtime, also once it is closed.
func (rt *Runtime) Info() RuntimeInfo { return rt.info }

// Closed reports whether Close has been called.
func (rt *Runtime) Closed() bool { return rt.life.check() != nil }

// Close waits for the calls in flight, and frees the runtime with its contexts and graphs.
func (rt *Runtime) Close() error { return rt.life.close() }
