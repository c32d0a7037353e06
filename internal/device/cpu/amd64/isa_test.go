package amd64

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/need"
)

const (
	i8, u8, i16, u16   = dtype.Int8, dtype.Uint8, dtype.Int16, dtype.Uint16
	i32, u32, i64, u64 = dtype.Int32, dtype.Uint32, dtype.Int64, dtype.Uint64
	f16, f32, f64      = dtype.Float16, dtype.Float32, dtype.Float64

	none, inMemory = -1, -2
)

// listing is code together with what each piece of it should mean, in Intel syntax.
type listing struct {
	assembler
	starts []int
	wants  []string
}

// op makes an instruction from register numbers: the result, then the sources.
func op(o m.Op, class m.Class, t dtype.T, bytes int, regs ...int) m.Instr {
	in := m.Instr{Op: o, Class: class, Type: t, Bytes: uint16(bytes), Dst: m.Physical(regs[0])}
	for i, n := range regs[1:] {
		in.Src[i] = m.Physical(n)
	}
	return in
}

func with(in m.Instr, from dtype.T, cond m.Cond, imm int64) m.Instr {
	in.From, in.Cond, in.Imm = from, cond, imm
	return in
}

func at(in m.Instr, scale uint8, offset int64) m.Instr {
	in.Scale, in.Imm = scale, offset
	return in
}

func (l *listing) expect(in m.Instr, format string, args ...any) {
	l.starts, l.wants = append(l.starts, len(l.code)), append(l.wants, fmt.Sprintf(format, args...))
	l.instruction(&in)
}

var (
	listingLine = regexp.MustCompile(`(?m)^ *([0-9a-f]+):\t(.*?) *(?:#.*)?$`)
	decoration  = regexp.MustCompile(`\w+ PTR |\{evex\} |\+0x0\b|^rex `)
)

// check compares the listing with what GNU objdump reads in the code.
func (l *listing) check(t *testing.T) {
	file := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(file, l.code, 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), "objdump", "-D", "-bbinary", "-mi386:x86-64", "-Mintel", "--no-show-raw-insn", file).Output()
	if err != nil {
		need.Missing(t, "objdump", "GNU objdump for x86-64: "+err.Error())
	}
	got, piece := make([][]string, len(l.wants)), 0
	for _, line := range listingLine.FindAllStringSubmatch(string(out), -1) {
		if piece+1 < len(l.starts) && line[1] == fmt.Sprintf("%x", l.starts[piece+1]) {
			piece++
		}
		got[piece] = append(got[piece], decoration.ReplaceAllString(strings.Join(strings.Fields(line[2]), " "), ""))
	}
	for i, want := range l.wants {
		if got := strings.Join(got[i], "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

var generalNames = strings.Fields("rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15")

func TestAddresses(t *testing.T) {
	for _, l := range []*listing{{}, {assembler: assembler{ISA: ISA{AVX512: true}}}} {
		bytes := l.Traits().VectorBytes
		for _, base := range []int{1, 5, 8, 12, 13} {
			for _, index := range []int{none, 3, 12, 13} {
				for i, offset := range []int64{0, 4, -4, 64, 127, 128, -128, -129, 127 * 64, 128 * 64, -128 * 64, 1 << 30} {
					scale, place := uint8(1<<(i%4)), "["+generalNames[base]
					if index != none {
						place += fmt.Sprintf("+%s*%d", generalNames[index], scale)
					}
					if offset != 0 {
						place += fmt.Sprintf("%+#x", offset)
					}
					place += "]"
					l.expect(at(op(m.Address, m.General, i64, 0, 9, base, index), scale, offset), "lea r9,%s", place)
					l.expect(at(op(m.Load, m.Vector, f32, bytes, 9, base, index), scale, offset), "vmovups %s,%s", name(bytes, 9), place)
					l.expect(at(op(m.LoadSplat, m.Vector, f64, 16, 2, base, index), scale, offset), "vpbroadcastq xmm2,%s", place)
					l.expect(at(op(m.Store, m.Vector, f16, 2, none, base, index, 2), scale, offset), "vpextrw %s,xmm2,0x0", place)
				}
			}
		}
		l.check(t)
	}
}

func TestGeneral(t *testing.T) {
	var l listing
	g := func(o m.Op, t dtype.T, regs ...int) m.Instr { return op(o, m.General, t, 0, regs...) }
	for o, mnemonic := range map[m.Op]string{m.Add: "add", m.Sub: "sub", m.Mul: "imul", m.And: "and", m.Or: "or", m.Xor: "xor"} {
		l.expect(g(o, i32, 1, 1, 9), "%s ecx,r9d", mnemonic)
		l.expect(at(g(o, i64, 12, 12, inMemory), 0, 512), "%s r12,[rbp+0x200]", mnemonic)
		if o != m.Mul {
			l.expect(at(g(o, i64, 3, 3), 0, 5), "%s rbx,0x5", mnemonic)
			l.expect(at(g(o, u32, 8, 8), 0, -4096), "%s r8d,0xfffff000", mnemonic)
		}
	}
	l.expect(g(m.Add, i64, 1, 13, 12), "lea rcx,[r13+r12*1]")
	l.expect(at(g(m.Add, i32, 1, 12), 0, -8), "lea ecx,[r12-0x8]")
	l.expect(at(g(m.Mul, i64, 1, 2), 0, 48), "imul rcx,rdx,0x30")
	l.expect(g(m.Xor, i32, 1, 2, 1), "xor ecx,edx")
	l.expect(g(m.And, i32, 1, 2, 3), "mov rcx,rdx; and ecx,ebx")
	l.expect(g(m.Sub, i64, 1, 2, 1), "mov rax,rdx; sub rax,rcx; mov rcx,rax")
	l.expect(g(m.Div, i64, 2, 9, 2), "push rdx; push rdx; mov rax,r9; cqo; idiv [rsp]; pop rdx; pop rdx; mov rdx,rax")
	l.expect(g(m.Div, u32, 1, 2, 9), "push rdx; push r9; mov rax,rdx; xor edx,edx; div [rsp]; pop rdx; pop rdx; mov rcx,rax")
	for _, c := range []struct {
		op       m.Op
		t        dtype.T
		mnemonic string
	}{{m.Shl, i64, "shl"}, {m.Shr, i64, "sar"}, {m.Shr, u64, "shr"}} {
		l.expect(g(c.op, c.t, 1, 9, 14), "%sx rcx,r9,r14", c.mnemonic)
		l.expect(at(g(c.op, c.t, 9, 9), 0, 33), "%s r9,0x21", c.mnemonic)
	}
	for t, names := range map[dtype.T]string{i32: "e ne l le g ge", u32: "e ne b be a ae"} {
		for cond, suffix := range strings.Fields(names) {
			l.expect(with(g(m.Compare, t, 6, 7, 8), 0, m.Cond(cond), 0), "cmp edi,r8d; set%s al; movzx esi,al", suffix)
		}
	}
	l.expect(with(g(m.Select, i32, 1, 2, 3, 8, 9), i64, m.Lt, 0), "cmp r8,r9; mov rcx,rbx; cmovl rcx,rdx")
	l.expect(with(g(m.Select, i32, 2, 2, 3, 8), u32, m.Le, 7), "cmp r8d,0x7; cmova rdx,rbx")
	l.expect(with(g(m.Convert, i64, 1, 9), i32, 0, 0), "movsxd rcx,r9d")
	l.expect(with(g(m.Convert, i64, 1, 1), u32, 0, 0), "mov ecx,ecx")
	for t, text := range map[dtype.T]string{i8: "movsx esi", u8: "movzx esi", i16: "movsx esi", u16: "movzx esi", i32: "mov esi", u64: "mov rsi"} {
		l.expect(g(m.Load, t, 6, 1), "%s,[rcx]", text)
	}
	for t, reg := range map[dtype.T]string{u8: "sil", i16: "si", u32: "esi", i64: "rsi"} {
		l.expect(g(m.Store, t, none, 1, none, 6), "mov [rcx],%s", reg)
	}
	l.expect(g(m.Prefetch, u8, none, 9), "prefetcht0 [r9]")
	l.check(t)
}

func name(bytes, n int) string { return fmt.Sprintf("%cmm%d", "xyz"[max(bytes, 16)/32], n) }

func TestVectors(t *testing.T) {
	for _, c := range []struct {
		avx512         bool
		bytes, d, x, y int
	}{{false, 16, 1, 2, 3}, {false, 32, 9, 2, 15}, {false, 32, 2, 15, 7}, {true, 16, 17, 2, 27}, {true, 32, 1, 31, 10}, {true, 64, 24, 11, 16}} {
		l := &listing{assembler: assembler{ISA: ISA{AVX512: c.avx512, VNNI: true}}}
		v := vectors{l, c.bytes, c.d, c.x, c.y}
		v.arithmetic()
		v.conversions()
		v.movement()
		if c.avx512 {
			v.masked()
		} else {
			v.blended()
		}
		l.check(t)
	}
}

// vectors lists instructions of one width on three registers.
type vectors struct {
	*listing
	bytes, d, x, y int
}

func (v vectors) op(o m.Op, t dtype.T, regs ...int) m.Instr {
	return op(o, m.Vector, t, v.bytes, regs...)
}

// is expects text in which D, X and Y stand for the registers; a digit after one divides its width.
func (v vectors) is(in m.Instr, text string) {
	if !v.Has(in) {
		return
	}
	var pairs []string
	for letter, n := range map[string]int{"D": v.d, "X": v.x, "Y": v.y} {
		pairs = append(pairs, letter+"2", name(v.bytes/2, n), letter+"4", name(16, n), letter, name(v.bytes, n))
	}
	v.expect(in, "%s", strings.NewReplacer(pairs...).Replace(text))
}

func (v vectors) either(avx2, avx512 string) string {
	if v.AVX512 {
		return avx512
	}
	return avx2
}

func (v vectors) arithmetic() {
	d, x, y := v.d, v.x, v.y
	for t, s := range map[dtype.T]string{f32: "ps", f64: "pd"} {
		for o, mnemonic := range map[m.Op]string{m.Add: "vadd", m.Sub: "vsub", m.Mul: "vmul", m.Div: "vdiv", m.Min: "vmin", m.Max: "vmax", m.Scale: "vscalef"} {
			v.is(v.op(o, t, d, x, y), mnemonic+s+" D,X,Y")
			v.is(at(v.op(o, t, d, x, inMemory), 0, 192), mnemonic+s+" D,X,[rbp+0xc0]")
		}
		v.is(v.op(m.Mul, t, d, inMemory, y), "vmul"+s+" D,Y,[rbp]")
		v.is(v.op(m.Sqrt, t, d, x), "vsqrt"+s+" D,X")
		for o, mode := range map[m.Op]string{m.Round: "0x8", m.Floor: "0x9", m.Ceil: "0xa", m.Trunc: "0xb"} {
			v.is(v.op(o, t, d, x), v.either("vround", "vrndscale")+s+" D,X,"+mode)
		}
		v.is(v.op(m.Fma, t, d, x, y, d), "vfmadd231"+s+" D,X,Y")
		v.is(v.op(m.Fma, t, d, inMemory, y, d), "vfmadd231"+s+" D,Y,[rbp]")
		v.is(v.op(m.Fma, t, d, x, d, y), "vfmadd213"+s+" D,X,Y")
		v.is(v.op(m.Fma, t, d, d, x, inMemory), "vfmadd213"+s+" D,X,[rbp]")
		v.is(v.op(m.Fma, t, d, inMemory, d, y), "vfmadd132"+s+" D,Y,[rbp]")
		v.is(v.op(m.Fma, t, d, x, x, y), "vmovaps D,Y; vfmadd231"+s+" D,X,X")
	}
	dot := v.either("{vex} vpdpbusd", "vpdpbusd")
	v.is(with(v.op(m.Dot, i32, d, x, y, d), u8, 0, 0), dot+" D,X,Y")
	v.is(with(v.op(m.Dot, i32, d, x, inMemory, y), u8, 0, 0), "vmovaps D,Y; "+dot+" D,X,[rbp]")
	v.is(with(v.op(m.MulPairs, i32, d, x, y), u8, 0, 0), "vpmaddubsw D,X,Y")
	v.is(with(v.op(m.MulPairs, i32, d, x, y), i16, 0, 0), "vpmaddwd D,X,Y")
	v.is(at(v.op(m.Shl, i16, d, x), 0, 8), "vpsllw D,X,0x8")
	v.is(at(v.op(m.Shr, i16, d, x), 0, 8), "vpsraw D,X,0x8")
	v.is(at(v.op(m.Shr, u16, d, x), 0, 8), "vpsrlw D,X,0x8")
	for t, s := range map[dtype.T]string{i32: "d", i64: "q"} {
		u := t.Unsigned()
		for o, mnemonic := range map[m.Op]string{m.Add: "vpadd", m.Sub: "vpsub", m.Mul: "vpmull", m.Min: "vpmins", m.Max: "vpmaxs", m.Shl: "vpsllv", m.Shr: "vpsrav"} {
			v.is(v.op(o, t, d, x, y), mnemonic+s+" D,X,Y")
		}
		for o, mnemonic := range map[m.Op]string{m.Min: "vpminu", m.Max: "vpmaxu", m.Shr: "vpsrlv"} {
			v.is(v.op(o, u, d, x, y), mnemonic+s+" D,X,Y")
		}
		for o, mnemonic := range map[m.Op]string{m.And: "vpand", m.Or: "vpor", m.Xor: "vpxor"} {
			v.is(v.op(o, t, d, x, y), mnemonic+v.either("", s)+" D,X,Y")
		}
		v.is(v.op(m.AndNot, t, d, x, y), "vpandn"+v.either("", s)+" D,Y,X")
		v.is(at(v.op(m.Shl, t, d, x), 0, 3), "vpsll"+s+" D,X,0x3")
		v.is(at(v.op(m.Shr, t, d, x), 0, 3), "vpsra"+s+" D,X,0x3")
		v.is(at(v.op(m.Shr, u, d, x), 0, 3), "vpsrl"+s+" D,X,0x3")
	}
	v.is(v.op(m.MulEven, u64, d, x, y), "vpmuludq D,X,Y")
}

func (v vectors) conversions() {
	for types, text := range map[[2]dtype.T]string{
		{i32, f32}: "vcvtdq2ps D,X", {u32, f32}: "vcvtudq2ps D,X", {i64, f32}: "vcvtqq2ps D2,X", {u64, f32}: "vcvtuqq2ps D2,X",
		{i32, f64}: "vcvtdq2pd D,X2", {u32, f64}: "vcvtudq2pd D,X2", {i64, f64}: "vcvtqq2pd D,X", {u64, f64}: "vcvtuqq2pd D,X",
		{f32, i32}: "vcvttps2dq D,X", {f32, u32}: "vcvttps2udq D,X", {f32, i64}: "vcvttps2qq D,X2", {f32, u64}: "vcvttps2uqq D,X2",
		{f64, i32}: "vcvttpd2dq D2,X", {f64, u32}: "vcvttpd2udq D2,X", {f64, i64}: "vcvttpd2qq D,X", {f64, u64}: "vcvttpd2uqq D,X",
		{f32, f64}: "vcvtps2pd D,X2", {f64, f32}: "vcvtpd2ps D2,X", {f16, f32}: "vcvtph2ps D,X2", {f32, f16}: "vcvtps2ph D2,X,0x0",
		{i8, i32}: "vpmovsxbd D,X4", {i16, i32}: "vpmovsxwd D,X2", {i32, u64}: "vpmovsxdq D,X2",
		{u8, u32}: "vpmovzxbd D,X4", {u16, u32}: "vpmovzxwd D,X2", {u32, i64}: "vpmovzxdq D,X2",
	} {
		v.is(with(v.op(m.Convert, types[1], v.d, v.x), types[0], 0, 0), text)
	}
	gather := ""
	if v.bytes == 32 {
		gather = "; vpermq D,D,0x8"
	}
	narrow := func(from, to dtype.T, avx2, avx512 string) {
		v.is(with(v.op(m.Convert, to, v.d, v.x), from, 0, 0), v.either(avx2, avx512))
	}
	narrow(i64, i32, "vpshufd D,X,0x8"+gather, "vpmovqd D2,X")
	narrow(u32, u16, "vpslld D,X,0x10; vpsrad D,D,0x10; vpackssdw D,D,D"+gather, "vpmovdw D2,X")
	narrow(i32, i8, "vpslld D,X,0x18; vpsrad D,D,0x18; vpackssdw D,D,D"+gather+"; vpacksswb D4,D4,D4", "vpmovdb D4,X")
}

func (v vectors) movement() {
	d, x, y := v.d, v.x, v.y
	v.is(v.op(m.Move, u64, d, x), "vmovaps D,X")
	v.is(at(v.op(m.Stream, f32, none, 1, none, x), 0, 64), "vmovntps [rcx+0x40],X")
	v.is(v.op(m.First, f32, d, x), "vpbroadcastd D,X4")
	v.is(v.op(m.Splat, i32, d, 9), v.either("vmovd D4,r9d; vpbroadcastd D,D4", "vpbroadcastd D,r9d"))
	v.is(v.op(m.Splat, i64, d, 1), v.either("vmovq D4,rcx; vpbroadcastq D,D4", "vpbroadcastq D,rcx"))
	v.is(v.op(m.Extract, i32, 9, x), "vmovd r9d,X4")
	v.is(v.op(m.Extract, i64, 1, x), "vmovq rcx,X4")
	v.is(at(v.op(m.Shuffle, f32, d, x), 0, 4), "vpshufd D,X,0xb1")
	v.is(at(v.op(m.Shuffle, f32, d, x), 0, 8), "vpshufd D,X,0x4e")
	if v.bytes == v.Traits().VectorBytes {
		v.is(at(v.op(m.Shuffle, f32, d, x), 0, 16), "vpermq D,X,0x4e")
		v.is(v.op(m.Upper, 0, d, x), v.either("vextracti128", "vextracti64x4")+" D2,X,0x1")
		v.is(v.op(m.Join, 0, d, x, y), v.either("vinserti128", "vinserti64x4")+" D,X,Y2,0x1")
	}
	if v.bytes >= 32 {
		v.is(v.op(m.Permute, f32, d, x, y), "vpermd D,Y,X")
	}
	if v.bytes == 64 {
		v.is(at(v.op(m.Shuffle, f32, d, x), 0, 32), "vshufi32x4 D,X,X,0x4e")
	}
	for bytes, texts := range map[int][2]string{
		1: {"vpbroadcastb D4,[rcx+0x8]", "vpextrb [rcx+0x8],X4,0x0"}, 2: {"vpbroadcastw D4,[rcx+0x8]", "vpextrw [rcx+0x8],X4,0x0"},
		4: {"vmovd D4,[rcx+0x8]", "vmovd [rcx+0x8],X4"}, 8: {"vmovq D4,[rcx+0x8]", "vmovq [rcx+0x8],X4"},
		v.bytes: {"vmovups D,[rcx+0x8]", "vmovups [rcx+0x8],X"},
	} {
		v.is(at(op(m.Load, m.Vector, u8, bytes, d, 1), 0, 8), texts[0])
		v.is(at(op(m.Store, m.Vector, u8, bytes, none, 1, none, x), 0, 8), texts[1])
	}
}

// indexed lists the forms of gathers and scatters, with the widths of their data and their index.
var indexed = []struct {
	t, index            dtype.T
	suffix, data, place string
}{{f32, i32, "dd", "", "X*4"}, {f64, i32, "dq", "", "X2*8"}, {f32, i64, "qd", "2", "X*4"}, {f64, i64, "qq", "", "X*8"}}

func (v vectors) indexedOp(o m.Op, t, index dtype.T, regs ...int) m.Instr {
	return at(with(v.op(o, t, regs...), index, 0, 0), uint8(t.Size()), 16)
}

// blended lists what AVX2 does with masks in vectors.
func (v vectors) blended() {
	d, x, y := v.d, v.x, v.y
	for cond, s := range []string{"eq", "neq", "lt", "le"} {
		v.is(with(v.op(m.Compare, f64, d, x, y), 0, m.Cond(cond), 0), "vcmp"+s+"pd D,X,Y")
	}
	for t, s := range map[dtype.T]string{i32: "d", i64: "q"} {
		v.is(with(v.op(m.Compare, t, d, x, y), 0, m.Eq, 0), "vpcmpeq"+s+" D,Y,X")
		v.is(with(v.op(m.Compare, t, d, x, y), 0, m.Lt, 0), "vpcmpgt"+s+" D,Y,X")
	}
	v.is(v.op(m.Select, f32, d, x, y, d), "vblendvps D,Y,X,D")
	v.is(at(v.op(m.Any, i32, 9, x), 0, 2), "vmovmskps r9d,X; and r9d,0x3")
	v.is(at(v.op(m.Any, i64, 1, x), 0, int64(v.bytes/8)), "vmovmskpd ecx,X")
	for t, s := range map[dtype.T]string{f32: "ps", i64: "pd"} {
		v.is(v.op(m.Load, t, d, 1, none, none, y), "vmaskmov"+s+" D,Y,[rcx]")
		v.is(v.op(m.Store, t, none, 1, none, x, y), "vmaskmov"+s+" [rcx],Y,X")
	}
	for _, c := range indexed {
		v.is(v.indexedOp(m.Gather, c.t, c.index, d, 9, x, none, y),
			fmt.Sprintf("vpxor D4,D4,D4; vpgather%s D%s,[r9+%s+0x10],Y%[2]s", c.suffix, c.data, c.place))
	}
}

// masked lists what AVX-512 does with mask registers.
func (v vectors) masked() {
	d, x, y := v.d, v.x, v.y
	for t, s := range map[dtype.T]string{f32: "vcmp%sps", f64: "vcmp%spd", i32: "vpcmp%sd", u32: "vpcmp%sud", i64: "vpcmp%sq", u64: "vpcmp%suq"} {
		for cond, name := range []string{"eq", "neq", "lt", "le"} {
			v.is(with(v.op(m.Compare, t, 3, x, y), 0, m.Cond(cond), 0), fmt.Sprintf(s, name)+" k3,X,Y")
		}
	}
	v.is(v.op(m.Select, f32, d, x, y, 7), "vpblendmd D{k7},Y,X")
	v.is(v.op(m.Select, i64, d, inMemory, y, 1), "vpblendmq D{k1},Y,[rbp]")
	for _, t := range []dtype.T{u8, f16, f32, i64} {
		v.is(at(v.op(m.Load, t, d, 1, none, none, 2), 0, 64), fmt.Sprintf("vmovdqu%d D{k2}{z},[rcx+0x40]", t.Bits()))
		v.is(at(v.op(m.Store, t, none, 1, none, x, 2), 0, 64), fmt.Sprintf("vmovdqu%d [rcx+0x40]{k2},X", t.Bits()))
	}
	for _, c := range indexed {
		v.is(v.indexedOp(m.Gather, c.t, c.index, d, 9, x, none, 5),
			fmt.Sprintf("vpxord D4,D4,D4; vpgather%s D%s{k5},[r9+%s+0x10]", c.suffix, c.data, c.place))
		v.is(v.indexedOp(m.Scatter, c.t, c.index, none, 9, x, y, 5),
			fmt.Sprintf("vpscatter%s [r9+%s+0x10]{k5},Y%s", c.suffix, c.place, c.data))
	}

	k := func(o m.Op, regs ...int) m.Instr { return op(o, m.Mask, i32, v.bytes, regs...) }
	for o, text := range map[m.Op]string{
		m.And: "kandw k1,k2,k7", m.Or: "korw k1,k2,k7", m.Xor: "kxorw k1,k2,k7", m.AndNot: "kandnw k1,k7,k2", m.Join: "kunpckbw k1,k7,k2",
	} {
		v.is(k(o, 1, 2, 7), text)
	}
	v.is(k(m.Move, 1, 2), "kmovw k1,k2")
	v.is(k(m.Upper, 1, 2), "kshiftrw k1,k2,0x8")
	v.is(k(m.Splat, 1, 9), "kmovw k1,r9d")
	v.is(at(k(m.Any, 9, 2), 0, 8), "kmovw r9d,k2; and r9d,0xff")
	v.is(at(k(m.Load, 1, inMemory), 0, 8), "kmovw k1,[rbp+0x8]")
	v.is(at(k(m.Store, none, inMemory, none, 3), 0, 8), "kmovw [rbp+0x8],k3")
}
