package devicetest

import (
	"log/slog"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu"
	"github.com/axle/axle/internal/lazy"
)

// Simulate is Open for a device that plans for the target, and runs its kernels in the interpreter.
func Simulate(t testing.TB, target *hardware.Target) *axle.Device {
	d := bridge.NewDevice(lazy.NewDevice(cpu.Simulate(target, device.Config{Logger: slog.Default()})))
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}
