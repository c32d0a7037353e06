package devicetest

import (
	"log/slog"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/cpu"
	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/kernel"
	"github.com/axle/axle/internal/lazy"
)

// Simulate is Open for a device that plans for the target, and runs its kernels in the interpreter.
func Simulate(t testing.TB, target *kernel.Target) *axle.Device {
	d := bridge.NewDevice(lazy.NewDevice(cpu.Simulate(target, driver.Config{Logger: slog.Default()}))).(*axle.Device)
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}
