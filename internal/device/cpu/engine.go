package cpu

import (
	"unsafe"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu/jit"
	"github.com/axle/axle/internal/device/cpu/portable"
)

// engine runs kernels: either the code generator or the interpreter.
type engine struct {
	name     string
	features []string
	fallback error // why this is not the engine that was asked for
	target   *hardware.Target
	compile  func(k *kernel.Kernel) (code, error)

	// Rough speeds of one core, from which the time of a step is guessed.
	bytesPerNano, flopsPerNano int
}

// code runs the groups [first, end) of a task.
type code interface {
	device.Code
	run(t *task, s *scratch, first, end int) error
}

func chooseEngine(interpret bool) engine {
	if interpret {
		return interpreter(portable.Target())
	}
	return generatorOr(jit.Host())
}

// generatorOr returns the engine of g or, if err says that there is none, the interpreter.
func generatorOr(g *jit.Generator, err error) engine {
	if err != nil {
		e := interpreter(portable.Target())
		e.fallback = err
		return e
	}
	return engine{
		name: g.Name() + " machine code", features: []string{g.Name()}, target: g.Target(),
		bytesPerNano: 64, flopsPerNano: g.Target().VectorBytes * 3 / 2,
		compile: func(k *kernel.Kernel) (code, error) {
			c, err := g.Compile(k)
			return generated{c}, err
		},
	}
}

func interpreter(target *hardware.Target) engine {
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

type generated struct{ *jit.Code }

func (c generated) run(t *task, s *scratch, first, end int) error {
	s.pointers = s.pointers[:0]
	for _, b := range t.buffers {
		s.pointers = append(s.pointers, unsafe.Pointer(unsafe.SliceData(b)))
	}
	memory := unsafe.Pointer(unsafe.SliceData(s.memory.reserve(c.ScratchBytes())))
	finished := c.Run(s.pointers, t.params, memory, first, end, t.ctx.Done())
	clear(s.pointers)
	if !finished {
		return t.ctx.Err()
	}
	return nil
}

// scratch is one thread's working memory for generated code.
type scratch struct {
	pointers []unsafe.Pointer
	memory   arena
}

// arena is an aligned scratch buffer that grows on demand.
type arena []byte

func (a *arena) reserve(bytes int) []byte {
	if len(*a) <= bytes {
		room := make([]byte, bytes+alignment)
		*a = room[-uintptr(unsafe.Pointer(&room[0]))%alignment:]
	}
	return *a
}
