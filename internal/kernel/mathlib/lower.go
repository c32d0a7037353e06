// Package mathlib writes the transcendental functions in the kernel IR's plain operations.
package mathlib

import "github.com/axle/axle/internal/kernel"

// Lower returns k optimised for t.
func Lower(k *kernel.Kernel, _ *kernel.Target) *kernel.Kernel { return kernel.Optimise(k) }
