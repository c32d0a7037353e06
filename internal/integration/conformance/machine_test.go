package conformance

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/testing/reference"
)

// machineOf describes a device's arithmetic to the reference.
func machineOf(d *axle.Device) *reference.Machine {
	target := composite.Target(d)
	m := &reference.Machine{Flushes: d.Info().FlushesSubnormals, ScattersInOrder: target != nil && !target.GPU}
	if isXLA(d.Info().Spec) {
		// The functions are XLA's own, with the bounds in docs/xla.md.
		m.Loose = map[string]reference.Bound{
			"Exp": {Ulps: 5}, "Expm1": {Ulps: 5}, "Cos": {Ulps: 8}, "Tanh": {Ulps: 8}, "Lgamma": {Ulps: 32, Floor: 1},
		}
	}
	return m
}
