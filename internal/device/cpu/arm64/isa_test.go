package arm64

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/arch/arm64/arm64asm"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

const (
	i8, u8, i16, u16   = dtype.Int8, dtype.Uint8, dtype.Int16, dtype.Uint16
	i32, u32, i64, u64 = dtype.Int32, dtype.Uint32, dtype.Int64, dtype.Uint64
	f16, f32, f64      = dtype.Float16, dtype.Float32, dtype.Float64

	none, inFrame, inPool = -1, -2, -3
)

// op makes an instruction from register numbers: the result, then the sources.
func op(o m.Op, class m.Class, t dtype.T, regs ...int) m.Instr {
	in := m.Instr{Op: o, Class: class, Type: t, Bytes: 16, Dst: m.Physical(regs[0])}
	for i, n := range regs[1:] {
		in.Src[i] = m.Physical(n)
	}
	return in
}

func g(o m.Op, t dtype.T, regs ...int) m.Instr { return op(o, m.General, t, regs...) }
func v(o m.Op, t dtype.T, regs ...int) m.Instr { return op(o, m.Vector, t, regs...) }

func with(in m.Instr, from dtype.T, cond m.Cond, imm int64) m.Instr {
	in.From, in.Cond, in.Imm = from, cond, imm
	return in
}

func imm(in m.Instr, value int64) m.Instr { return with(in, 0, 0, value) }

func disassemble(t *testing.T, code []uint32) string {
	var lines []string
	for _, word := range code {
		inst, err := arm64asm.Decode(binary.LittleEndian.AppendUint32(nil, word))
		if err != nil {
			t.Errorf("%08x: %v", word, err)
		}
		lines = append(lines, strings.TrimSpace(arm64asm.GNUSyntax(inst)))
	}
	return strings.Join(lines, "; ")
}

// expect compares an instruction's code with what Go's own disassembler reads in it.
func expect(t *testing.T, in m.Instr, format string, args ...any) {
	t.Helper()
	var a assembler
	a.instruction(&in)
	if got, want := disassemble(t, a.code), fmt.Sprintf(format, args...); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGeneral(t *testing.T) {
	for o, name := range map[m.Op]string{
		m.Add: "add", m.Sub: "sub", m.Mul: "mul", m.Div: "udiv", m.And: "and", m.Or: "orr", m.Xor: "eor", m.Shl: "lsl", m.Shr: "lsr",
	} {
		expect(t, g(o, u32, 0, 1, 24), "%s w0, w1, w24", name)
		expect(t, g(o, u64, 23, 17, 2), "%s x23, x17, x2", name)
	}
	expect(t, g(m.Div, i32, 0, 1, 2), "sdiv w0, w1, w2")
	expect(t, g(m.Shr, i64, 0, 1, 2), "asr x0, x1, x2")
	expect(t, g(m.Move, u64, 0, 1), "mov x0, x1")
	expect(t, imm(g(m.Add, i64, 0, 1), 4095), "add x0, x1, #0xfff")
	expect(t, imm(g(m.Add, i32, 0, 1), -3), "sub w0, w1, #0x3")
	expect(t, imm(g(m.Sub, i64, 0, 1), 4096), "mov x16, #0x1000; sub x0, x1, x16")
	expect(t, imm(g(m.And, i64, 0, 1), -16), "mov x16, #0xfffffffffffffff0; and x0, x1, x16")
	expect(t, imm(g(m.Xor, i32, 0, 1), 0x12345678), "mov x16, #0x5678; movk x16, #0x1234, lsl #16; eor w0, w1, w16")
	expect(t, imm(g(m.Mul, i64, 0, 1), -0x10001), "mov x16, #0xffffffffffffffff; movk x16, #0xfffe, lsl #16; mul x0, x1, x16")
	expect(t, imm(g(m.Mul, i64, 0, 1), 64), "lsl x0, x1, #6")
	expect(t, imm(g(m.Shl, i32, 0, 1), 5), "lsl w0, w1, #5")
	expect(t, imm(g(m.Shr, i32, 0, 1), 5), "asr w0, w1, #5")
	expect(t, imm(g(m.Shr, u64, 0, 1), 33), "lsr x0, x1, #33")
	expect(t, with(g(m.Convert, i64, 0, 1), i32, 0, 0), "sxtw x0, w1")
	expect(t, with(g(m.Convert, i64, 0, 1), u32, 0, 0), "mov w0, w1")
	for typ, names := range map[dtype.T]string{i32: "eq ne lt le gt ge", u32: "eq ne cc ls hi cs"} {
		for cond, name := range strings.Fields(names) {
			expect(t, with(g(m.Compare, typ, 0, 1, 2), 0, m.Cond(cond), 0), "cmp w1, w2; cset w0, %s", name)
		}
	}
	expect(t, with(g(m.Select, i32, 0, 1, 2, 3), i64, m.Lt, -1), "cmn x3, #0x1; csel x0, x1, x2, lt")
}

func TestMemory(t *testing.T) {
	for typ, text := range map[dtype.T]string{i8: "ldrsb w0", u8: "ldrb w0", i16: "ldrsh w0", u16: "ldrh w0", i32: "ldr w0", u64: "ldr x0"} {
		expect(t, imm(g(m.Load, typ, 0, 1), 8), "%s, [x1,#8]", text)
	}
	for typ, text := range map[dtype.T]string{i8: "strb w2", u16: "strh w2", i32: "str w2", u64: "str x2"} {
		expect(t, imm(g(m.Store, typ, none, inFrame, none, 2), 8), "%s, [x26,#8]", text)
	}
	for i, letter := range "bhsdq" {
		load, store := imm(v(m.Load, u8, 30, inPool), 32), imm(v(m.Store, u8, none, 1, none, 2), -32)
		load.Bytes, store.Bytes = 1<<i, 1<<i
		expect(t, load, "ldr %c30, [x27,#32]", letter)
		expect(t, store, "stur %c2, [x1,#-32]", letter)
	}
	expect(t, imm(v(m.Load, f32, 0, 1), 4), "ldur q0, [x1,#4]")
	expect(t, imm(v(m.Load, f32, 0, 1), 65520), "ldr q0, [x1,#65520]")
	expect(t, imm(v(m.Load, f32, 0, 1), 260), "mov x16, #0x104; ldr q0, [x1,x16]")
	expect(t, v(m.LoadSplat, f16, 0, 1), "ld1r {v0.8h}, [x1]")
	expect(t, imm(v(m.LoadSplat, f64, 0, 1), 24), "add x16, x1, #0x18; ld1r {v0.2d}, [x16]")
	expect(t, imm(g(m.Prefetch, u8, none, 1), 64), "prfm pldl1keep, [x1,#64]")
	expect(t, imm(g(m.Address, i64, 0, inFrame), -64), "sub x0, x26, #0x40")
	scaled := g(m.Address, i64, 0, 1, 2)
	scaled.Scale = 8
	expect(t, scaled, "add x0, x1, x2, lsl #3")
}

func TestVectors(t *testing.T) {
	three := func(in m.Instr, name, lanes string) {
		t.Helper()
		expect(t, in, "%s v1.%s, v17.%[2]s, v30.%[2]s", name, lanes)
	}
	for typ, lanes := range map[dtype.T]string{f32: "4s", f64: "2d"} {
		signed, unsigned := typ.Signed(), typ.Unsigned()
		two := func(in m.Instr, name, rest string) {
			t.Helper()
			expect(t, in, "%s v1.%s, v17.%[2]s%s", name, lanes, rest)
		}
		for o, name := range map[m.Op]string{m.Add: "fadd", m.Sub: "fsub", m.Mul: "fmul", m.Div: "fdiv"} {
			three(v(o, typ, 1, 17, 30), name, lanes)
		}
		for o, name := range map[m.Op]string{m.Sqrt: "fsqrt", m.Round: "frintn", m.Floor: "frintm", m.Ceil: "frintp", m.Trunc: "frintz"} {
			two(v(o, typ, 1, 17), name, "")
		}
		three(v(m.Fma, typ, 1, 17, 30, 1), "fmla", lanes)
		three(v(m.Add, signed, 1, 17, 30), "add", lanes)
		three(v(m.Sub, unsigned, 1, 17, 30), "sub", lanes)
		three(v(m.Shl, signed, 1, 17, 30), "sshl", lanes)
		expect(t, v(m.Shr, unsigned, 1, 17, 30), "neg v31.%s, v30.%[1]s; ushl v1.%[1]s, v17.%[1]s, v31.%[1]s", lanes)
		two(imm(v(m.Shl, signed, 1, 17), 7), "shl", ", #7")
		two(imm(v(m.Shr, signed, 1, 17), 7), "sshr", ", #7")
		two(imm(v(m.Shr, unsigned, 1, 17), 31), "ushr", ", #31")
		for of, names := range map[dtype.T][3]string{typ: {"fcmeq", "fcmgt", "fcmge"}, signed: {"cmeq", "cmgt", "cmge"}, unsigned: {"cmeq", "cmhi", "cmhs"}} {
			for i, cond := range []m.Cond{m.Eq, m.Lt, m.Le} {
				three(with(v(m.Compare, of, 1, 30, 17), 0, cond, 0), names[i], lanes)
			}
		}
		for types, name := range map[[2]dtype.T]string{{signed, typ}: "scvtf", {unsigned, typ}: "ucvtf", {typ, signed}: "fcvtzs", {typ, unsigned}: "fcvtzu"} {
			two(with(v(m.Convert, types[1], 1, 17), types[0], 0, 0), name, "")
		}
	}
	for o, name := range map[m.Op]string{m.And: "and", m.Or: "orr", m.Xor: "eor", m.AndNot: "bic"} {
		three(v(o, f64, 1, 17, 30), name, "16b")
	}
	for o, name := range map[m.Op]string{m.Min: "min", m.Max: "max"} {
		three(v(o, i32, 1, 17, 30), "s"+name, "4s")
		three(v(o, u32, 1, 17, 30), "u"+name, "4s")
	}
	three(v(m.Mul, u32, 1, 17, 30), "mul", "4s")
	three(v(m.Select, f32, 1, 17, 30, 1), "bsl", "16b")
	three(v(m.Select, f32, 1, 17, 1, 30), "bit", "16b")
	three(v(m.Select, f32, 1, 1, 17, 30), "bif", "16b")
	three(v(m.Join, 0, 1, 17, 30), "zip1", "2d")
	expect(t, v(m.Fma, f32, 1, 2, 3, 4), "mov v1.16b, v4.16b; fmla v1.4s, v2.4s, v3.4s")
	expect(t, v(m.FmaLane, f32, 1, 2, 30, 1), "fmla v1.4s, v2.4s, v30.s[0]")
	expect(t, v(m.FmaLane, f64, 1, 2, 30, 1), "fmla v1.2d, v2.2d, v30.d[0]")
	expect(t, v(m.MulEven, u64, 1, 2, 3), "xtn v31.2s, v2.2d; xtn v1.2s, v3.2d; umull v1.2d, v31.2s, v1.2s")
	expect(t, v(m.Upper, 0, 1, 2), "ext v1.16b, v2.16b, v2.16b, #8")
	expect(t, imm(v(m.Shuffle, f32, 1, 2), 4), "rev64 v1.4s, v2.4s")
	expect(t, v(m.First, f64, 1, 2), "dup v1.2d, v2.d[0]")
	expect(t, v(m.Splat, i32, 1, 2), "dup v1.4s, w2")
	expect(t, v(m.Extract, i64, 1, 2), "fmov x1, d2")
	expect(t, imm(v(m.Any, i64, 1, 2), 1), "fmov w1, s2")
	expect(t, imm(v(m.Any, i32, 1, 2), 4), "xtn v31.8b, v2.8h; xtn v31.8b, v31.8h; fmov w1, s31")
	for types, text := range map[[2]dtype.T]string{
		{f16, f32}: "fcvtl v1.4s, v2.4h", {f32, f64}: "fcvtl v1.2d, v2.2s", {f32, f16}: "fcvtn v1.4h, v2.4s", {f64, f32}: "fcvtn v1.2s, v2.2d",
		{i8, i32}: "sxtl v1.8h, v2.8b; sxtl v1.4s, v1.4h", {u32, i64}: "uxtl v1.2d, v2.2s",
		{u32, u8}: "xtn v1.4h, v2.4s; xtn v1.8b, v1.8h", {i64, i32}: "xtn v1.2s, v2.2d",
	} {
		expect(t, with(v(m.Convert, types[1], 1, 2), types[0], 0, 0), "%s", text)
	}
}

func TestBranchesReachPastAMegabyte(t *testing.T) {
	const distance = 1 << 18
	p := m.Program{Labels: 1, Instrs: []m.Instr{with(g(m.Branch, i64, none, 0, 1), 0, m.Lt, 0)}}
	for range distance {
		p.Instrs = append(p.Instrs, g(m.Move, u64, 0, 1))
	}
	p.Instrs = append(p.Instrs, m.Instr{Op: m.Label})
	image, err := ISA{}.Encode(&p)
	if err != nil {
		t.Fatal(err)
	}
	start := make([]uint32, 16)
	if _, err := binary.Decode(image, binary.LittleEndian, start); err != nil {
		t.Fatal(err)
	}
	if got, want := disassemble(t, start), fmt.Sprintf("cmp x0, x1; b.ge .+0x8; b .+%#x; mov x0, x1", 4*distance+4); !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}
