package conformance

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/conformance/reference"
)

// machineOf describes a device's arithmetic to the reference.
func machineOf(d *axle.Device) *reference.Machine {
	return &reference.Machine{Flushes: d.Info().FlushesSubnormals}
}
