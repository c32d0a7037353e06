//go:build unix

package jit

import (
	"math/bits"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/testing/need"
)

// eachGenerator runs a test with every instruction set that this CPU has.
func eachGenerator(t *testing.T, test func(t *testing.T, g *Generator)) {
	if _, err := Host(); err != nil {
		need.Missing(t, "machine-code", err.Error())
	}
	sets, _ := instructionSets()
	for _, isa := range sets {
		g := newGenerator(isa)
		t.Run(g.Name(), func(t *testing.T) { test(t, g) })
	}
}

// fenced is memory between two pages that may not be touched, and right against one of them.
type fenced struct{ mapping, data []byte }

func fence(size int, atEnd bool) fenced {
	page := os.Getpagesize()
	inner := ints.RoundUp(size, page)
	mapping, err := unix.Mmap(-1, 0, inner+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		err = unix.Mprotect(mapping[page:page+inner], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		panic(err)
	}
	if atEnd {
		page += inner - size
	}
	return fenced{mapping, mapping[page : page+size]}
}

func (f fenced) pointer() unsafe.Pointer { return unsafe.Pointer(&f.data[0]) }
func (f fenced) free()                   { _ = unix.Munmap(f.mapping) }

// runner runs kernels on fenced buffers and scratch memory, so that an access out of bounds ends the test.
func runner(g *Generator, atEnd bool) kerneltest.Runner {
	return func(k *kernel.Kernel, groups int, buffers [][]byte, params []uint64) error {
		code, err := g.Compile(k)
		if err != nil {
			return err
		}
		defer code.Release()
		scratch := fence(code.ScratchBytes(), atEnd)
		defer scratch.free()
		for i := range scratch.data {
			scratch.data[i] = 0xa5
		}
		copies := map[*byte]fenced{}
		var pointers []unsafe.Pointer
		for _, b := range buffers {
			f, aliased := copies[&b[0]]
			if !aliased {
				f = fence(len(b), atEnd)
				copy(f.data, b)
				copies[&b[0]] = f
				defer f.free()
				defer copy(b, f.data)
			}
			pointers = append(pointers, f.pointer())
		}
		code.Run(pointers, params, scratch.pointer(), 0, groups, nil)
		return nil
	}
}

func TestSuite(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) { kerneltest.Run(t, g.Target(), runner(g, true)) })
}

// starved is an instruction set with hardly any registers, whose loops return to Go in every round.
type starved struct{ m.ISA }

func (s starved) Traits() m.Traits {
	traits := s.ISA.Traits()
	for class := range traits.Registers {
		// The highest numbers are the hardest to encode.
		for set := &traits.Registers[class]; bits.OnesCount32(*set) > 5; {
			*set &= *set - 1
		}
	}
	return traits
}

func (s starved) Encode(p *m.Program) ([]byte, error) { return restless(s).Encode(p) }

// restless is an instruction set whose loops return to Go in every round.
type restless struct{ m.ISA }

func (r restless) Encode(p *m.Program) ([]byte, error) {
	for i := range p.Instrs {
		if p.Instrs[i].Op == m.Poll {
			p.Instrs[i].Imm = 2 * m.Budget
		}
	}
	return r.ISA.Encode(p)
}

func TestSuiteWithFewRegisters(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		kerneltest.Run(t, g.Target(), runner(newGenerator(starved{g.isa}), false))
	})
}
