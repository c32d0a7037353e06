package kernel

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/axle/axle/internal/compile/verify"
	"github.com/axle/axle/internal/dtype"
)

// Verified returns k, which the named pass has made, having checked it if package verify says to.
func (k *Kernel) Verified(pass string) *Kernel {
	verify.After(pass, k.Verify)
	return k
}

// Verify checks that k keeps the rules of the package and of the Op constants: its blocks nest,
// each value is used only where it is visible, and the types agree.
func (k *Kernel) Verify() error {
	if bits.OnesCount(uint(k.Lanes)) != 1 && !k.Pipelined() || len(k.Body) == 0 || k.Body[0].Op != Nop {
		return fmt.Errorf("kernel %s has %d lanes, or does not begin with a nop", k.Name, k.Lanes)
	}
	c := verifier{Kernel: k, visible: make([]bool, len(k.Body))}
	for v := 1; v < len(k.Body); v++ {
		if err := c.instruction(Value(v)); err != nil {
			return fmt.Errorf("kernel %s, v%d (%v): %w", k.Name, v, k.Body[v], err)
		}
	}
	if len(c.blocks) > 0 {
		return fmt.Errorf("kernel %s: the block of v%d has no end", k.Name, c.blocks[0])
	}
	return nil
}

type verifier struct {
	*Kernel
	visible []bool
	defined []Value // the visible values, oldest first
	blocks  []Value // the open ones, outermost first
}

func (c *verifier) instruction(v Value) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("an argument, array, parameter or block that it needs is missing")
		}
	}()
	in := &c.Body[v]
	for i, a := range in.Args {
		absentGuard := a == None && i == 1 && (ops[in.Op].class == access || in.Op == CopyVec)
		if !absentGuard && !c.visible[a] {
			return fmt.Errorf("v%d is not visible", a)
		}
		if !c.mayUse(in, i, c.Body[a].Op) {
			return fmt.Errorf("argument %d cannot be a %v", i, c.Body[a].Op)
		}
	}
	if !c.wellTyped(in) {
		return errors.New("the types do not agree")
	}
	if err := c.nest(v, in); err != nil {
		return err
	}
	if in.Type != dtype.Invalid {
		c.visible[v], c.defined = true, append(c.defined, v)
	}
	return nil
}

// mayUse keeps variables, vectors and matrices to the arguments that are meant for them.
func (c *verifier) mayUse(in *Instr, i int, def Op) bool {
	switch user := in.Op; {
	case i == 0 && (user == Get || user == Set), user == Product && i > c.Products[in.Imm].LeftArgs():
		return def == Var
	case user == Extract:
		return def == LoadVec
	case user == MatrixMulAdd && i == 0, user == MatrixStore && i == 2:
		return def == MatrixZero
	case user == MatrixMulAdd:
		return def == MatrixLoad
	}
	return def != Var && def != LoadVec && def != MatrixZero && def != MatrixLoad
}

func (c *verifier) nest(v Value, in *Instr) error {
	switch in.Op {
	case If, For, Loop:
		c.blocks = append(c.blocks, v)
	case Break:
		if !slices.ContainsFunc(c.blocks, func(b Value) bool { return c.Body[b].Op == For || c.Body[b].Op == Loop }) {
			return errors.New("it is in no loop")
		}
	case Else, End:
		opener := c.blocks[len(c.blocks)-1]
		c.blocks = c.blocks[:len(c.blocks)-1]
		for last := len(c.defined) - 1; last >= 0 && c.defined[last] >= opener; last-- {
			c.visible[c.defined[last]], c.defined = false, c.defined[:last]
		}
		if in.Op == Else && c.Body[opener].Op != If {
			return errors.New("it follows no if")
		} else if in.Op == Else {
			c.blocks = append(c.blocks, v)
		}
	}
	return nil
}

func (c *verifier) typeOf(v Value) dtype.T { return c.Body[v].Type }

// are reports whether the values are all of type t.
func (c *verifier) are(values []Value, t dtype.T) bool {
	return !slices.ContainsFunc(values, func(v Value) bool { return c.typeOf(v) != t })
}

func (c *verifier) wellTyped(in *Instr) bool {
	t, args := in.Type, in.Args
	if t != dtype.Invalid && t != t.Wide() {
		return false
	}
	info := &ops[in.Op]
	if info.args != anyNumber && len(args) != info.args || !info.gives.has(t) || info.uniform && !c.are(args, t) {
		return false
	}
	if info.class == access {
		return c.wellTypedAccess(in)
	}
	if info.class == pipelined {
		return (c.Pipelined() || in.Op == AwaitLaunch) && c.wellTypedPipelined(in)
	}
	switch in.Op {
	case Pack:
		return dtype.T(in.Imm).IsHalf() && t == dtype.Uint32 && c.are(args, dtype.Float32)
	case Const:
		return in.Imm&^t.Mask() == 0
	case Param:
		return c.Params[in.Imm] == t
	case Group, Lane:
		return t == dtype.Int32
	case MulHi:
		return t == dtype.Uint32
	case Eq, Ne, Lt, Le:
		return t == dtype.Bool && c.typeOf(args[0]) != dtype.Bool && c.are(args, c.typeOf(args[0]))
	case Select:
		return c.typeOf(args[0]) == dtype.Bool && c.are(args[1:], t)
	case Convert:
		return c.typeOf(args[0]) != dtype.Bool
	case Bitcast:
		return c.typeOf(args[0]).Bits() == t.Bits()
	case Narrow:
		return dtype.T(in.Imm).IsHalf() && t == dtype.Float32
	case Extract:
		return int(in.Imm) < c.Body[args[0]].Width()
	case Set:
		return c.are(args, c.typeOf(args[0]))
	case If, Break:
		return c.are(args, dtype.Bool)
	case MatrixLoad, MatrixStore:
		return c.Mems[in.Mem()].Space == Shared && c.typeOf(args[0]).IsInt() && c.typeOf(args[1]).IsInt()
	}
	return true
}

func (c *verifier) wellTypedAccess(in *Instr) bool {
	mem, index, guard := &c.Mems[in.Mem()], c.typeOf(in.Args[0]), in.Args[1]
	if index != dtype.Int32 && index != dtype.Int64 || guard != None && c.typeOf(guard) != dtype.Bool {
		return false
	}
	width := in.Width()
	copied := in.Op == LoadVec && c.Pipelined() && mem.Type.Bytes(width) == CopyBytes // it shows a CopyVec what to read
	if (in.Op == LoadVec || in.Op == StoreVec) && !copied && (width != 2 && width != 4 && width != 8 || mem.Type.Bytes(width) > 32) {
		return false
	}
	switch in.Op {
	case Prefetch:
		return true
	case Load, LoadVec:
		return in.Type == mem.Type.Wide()
	}
	return mem.Written && mem.Space != Table && c.are(in.Args[2:], mem.Type.Wide())
}
