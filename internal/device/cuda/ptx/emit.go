// Package ptx translates kernel IR to PTX, which NVIDIA's driver compiles for the GPU at hand.
//
// A group is a thread block, a lane a thread, and a subgroup a warp. Each value gets a virtual register of its own,
// and blocks become labels and branches. Float arithmetic has a rounding modifier, which forbids contracting it.
package ptx

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// Entry is the name of a module's one kernel.
const Entry = "axle"

// Emit returns the module for a kernel that has no transcendentals.
func Emit(k *kernel.Kernel, arch Arch) (string, error) {
	e := &emitter{k: k, arch: arch, registers: make([]string, len(k.Body)), parts: make(map[kernel.Value][]string)}
	e.readArguments()
	for v := range k.Body {
		if err := e.instruction(kernel.Value(v)); err != nil {
			return "", err
		}
	}
	if k.Has(kernel.CopyVec) {
		e.put("cp.async.wait_all")
	}
	e.awaitLaunchBeside()

	var w strings.Builder
	fmt.Fprintf(&w, ".version %s\n.target %v\n.address_size 64\n", architectures[arch].version, arch)
	fmt.Fprintf(&w, ".extern .shared .align %d .b8 launched[];\n", swizzleBytes)
	fmt.Fprintf(&w, ".visible .entry %s(.param .align %d .b8 args[%d]) .reqntid %d", Entry, max(8, mapAlignment*min(len(k.Maps), 1)), 8*PassedWords(k), k.Lanes)
	if k.Has(kernel.Registers) {
		fmt.Fprintf(&w, " .maxnreg %d", firstRegisters(k))
	}
	if k.Cluster > 0 {
		fmt.Fprintf(&w, " .explicitcluster .reqnctapercluster %d, 1, 1", k.Cluster)
	}
	w.WriteString(" {\n")
	for class, count := range e.counts {
		fmt.Fprintf(&w, ".reg .%s %s<%d>;\n", classTypes[class], classPrefixes[class], count+1)
	}
	w.WriteString(e.code.String() + "ret;\n}\n")
	return w.String(), nil
}

type emitter struct {
	k    *kernel.Kernel
	arch Arch
	code strings.Builder

	counts    [classCount]int
	registers []string                  // by value
	parts     map[kernel.Value][]string // the words of a vector, or a lane's fragment of a matrix
	arrays    []string                  // the register with each one's address
	params    []string
	group     string
	blocks    []kernel.Value // the open ones, outermost first

	maps, barriers string // the addresses of the first
	fencesProducts bool
}

// class is a kind of register. All but predicates are untyped bits, which any instruction of that width takes.
type class int

const (
	predicate class = iota
	bits16
	bits32
	bits64
	classCount
)

var (
	classTypes    = [classCount]string{"pred", "b16", "b32", "b64"}
	classPrefixes = [classCount]string{"%p", "%h", "%r", "%d"}
)

func classOf(t dtype.T) class {
	switch {
	case t == dtype.Bool:
		return predicate
	case t.Bits() == 64:
		return bits64
	}
	return bits32
}

// untyped is the suffix of an instruction that only moves values of a register type.
func untyped(t dtype.T) string { return classTypes[classOf(t)] }

// typed is the suffix of an instruction that computes with them.
func typed(t dtype.T) string {
	switch {
	case t.IsFloat():
		return fmt.Sprint("f", t.Bits())
	case t.IsSigned():
		return fmt.Sprint("s", t.Bits())
	}
	return fmt.Sprint("u", t.Bits())
}

func (e *emitter) newRegister(c class) string {
	e.counts[c]++
	return classPrefixes[c] + strconv.Itoa(e.counts[c])
}

// put writes an instruction.
func (e *emitter) put(name string, operands ...string) {
	e.code.WriteString(name + " " + strings.Join(operands, ", ") + ";\n")
}

// op writes an instruction whose result is a new register.
func (e *emitter) op(c class, name string, operands ...string) string {
	result := e.newRegister(c)
	e.put(name, append([]string{result}, operands...)...)
	return result
}

func (e *emitter) word(name string, operands ...string) string {
	return e.op(bits32, name, operands...)
}

func vector(registers ...string) string { return "{" + strings.Join(registers, ", ") + "}" }

func (e *emitter) typeOf(v kernel.Value) dtype.T { return e.k.Body[v].Type }

func (e *emitter) args(in *kernel.Instr) []string {
	args := make([]string, len(in.Args))
	for i, a := range in.Args {
		args[i] = e.registers[a]
	}
	return args
}

func (e *emitter) instruction(v kernel.Value) error {
	in := &e.k.Body[v]
	for _, a := range in.Args { // An element is widened where it is used, so that an early load neither stalls nor takes more registers.
		if def := &e.k.Body[a]; def.Op == kernel.Extract {
			e.registers[a] = e.element(def.Args[0], int(def.Imm))
		}
	}
	args, result := e.args(in), ""
	switch in.Op {
	case kernel.Nop, kernel.Extract:
	case kernel.Prefetch:
		if space, address := e.address(in.Mem(), in.Args[0]); space == "global" {
			e.put("prefetch.global.L2", "["+address+"]")
		}
	case kernel.Const:
		result = e.op(classOf(in.Type), "mov."+untyped(in.Type), fmt.Sprintf("%#x", in.Imm))
	case kernel.Param:
		result = e.params[in.Imm]
	case kernel.Group:
		result = e.group
	case kernel.Lane:
		result = e.lane()
	case kernel.Var, kernel.Get:
		result = e.copyOf(in.Type, args[0])
	case kernel.Set:
		e.put("mov."+untyped(e.typeOf(in.Args[0])), args...)
	case kernel.Load:
		e.parts[v] = e.load(in)
		result = e.element(v, 0)
	case kernel.LoadVec:
		e.parts[v] = e.load(in)
	case kernel.Store, kernel.StoreVec:
		e.store(in)
	case kernel.If, kernel.Else, kernel.For, kernel.Loop, kernel.Break, kernel.End:
		result = e.control(v)
	case kernel.AwaitLaunch:
		e.awaitLaunch()
	case kernel.Barrier:
		e.barrier(in)
	case kernel.ShuffleXor:
		result = e.shuffle("bfly", in.Type, args[0], in.Imm)
	case kernel.First:
		result = e.shuffle("idx", in.Type, args[0], 0)
	case kernel.MatrixZero, kernel.MatrixLoad, kernel.MatrixMulAdd, kernel.MatrixStore:
		return e.matrix(v)
	case kernel.Arrive, kernel.Await, kernel.CopyVec, kernel.CopyTile, kernel.Product, kernel.AwaitProducts, kernel.Registers:
		e.pipelined(v)
	default:
		result = e.arithmetic(in, args)
		if result == "" {
			return fmt.Errorf("no translation of %v for %v", in.Op, in.Type)
		}
	}
	e.registers[v] = result
	return nil
}

func (e *emitter) copyOf(t dtype.T, x string) string { return e.op(classOf(t), "mov."+untyped(t), x) }

func (e *emitter) lane() string { return e.word("mov.u32", "%tid.x") }
