package kernel_test

import (
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

func TestVerifierFindsDamage(t *testing.T) {
	type parts struct {
		*kernel.Kernel
		variable, inner, after kernel.Value
	}
	for says, damage := range map[string]func(k parts){
		"is not visible":         func(k parts) { k.Body[k.after].Args[0] = k.inner },
		"the types do not agree": func(k parts) { k.Body[k.after].Type = dtype.Float32 },
		"cannot be a":            func(k parts) { k.Body[k.after].Args[0] = k.variable },
		"has no end":             func(k parts) { k.Body = k.Body[:k.inner+1] },
		"is missing":             func(k parts) { k.Body = append(k.Body, kernel.Instr{Op: kernel.End}) },
		"has 3 lanes":            func(k parts) { k.Lanes = 3 },
	} {
		b := kernel.NewBuilder("sound", 4)
		out, lane := b.Declare(kernel.Mem{Type: dtype.Int32}), b.Lane()
		k := parts{variable: b.Var(lane)}
		b.If(b.Op(kernel.Lt, lane, b.Group()), func() {
			k.inner = b.Op(kernel.Mul, lane, lane)
			b.Set(k.variable, k.inner)
		})
		k.after = b.Op(kernel.Neg, b.Get(k.variable))
		b.Store(out, lane, kernel.None, k.after)
		k.Kernel = b.Finish()
		expect.OK(t, k.Verify())
		damage(k)
		expect.Error(t, k.Verify(), nil, says)
	}
}
