package cpu

import (
	"github.com/axle/axle/internal/cpu/portable"
	"github.com/axle/axle/internal/driver"
	"github.com/axle/axle/internal/kernel"
)

// engine is a way of running kernels.
type engine struct {
	name     string
	features []string
	fallback error // why this is not the engine that was asked for
	target   *kernel.Target
	compile  func(k *kernel.Kernel) (code, error)

	// Rough speeds of one core, from which the time of a step is guessed.
	bytesPerNano, flopsPerNano int
}

// code runs the groups [first, end) of a task.
type code interface {
	driver.Code
	run(t *task, s *scratch, first, end int) error
}

func chooseEngine(bool) engine { return interpreter(portable.Target()) }

func interpreter(target *kernel.Target) engine {
	return engine{
		name: "portable Go", target: target, bytesPerNano: 16, flopsPerNano: 2,
		compile: func(k *kernel.Kernel) (code, error) {
			p, err := portable.Compile(k, target)
			return interpreted{p}, err
		},
	}
}

type interpreted struct{ program *portable.Program }

func (interpreted) Release() {}

func (c interpreted) run(t *task, _ *scratch, first, end int) error {
	return c.program.Run(first, end, t.buffers, t.params)
}

// scratch is one thread's working memory.
type scratch struct{}
