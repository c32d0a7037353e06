package spirv

import (
	"encoding/binary"
	"slices"

	"github.com/axle/axle/internal/dtype"
)

// id names a type, a constant, a value or a label.
type id = uint32

// section is a run of encoded instructions.
type section []uint32

func (s *section) put(op opcode, operands ...uint32) {
	*s = append(append(*s, uint32(len(operands)+1)<<16|uint32(op)), operands...)
}

// literal encodes a string.
func literal(text string) []uint32 {
	padded := append([]byte(text), 0, 0, 0, 0)
	words := make([]uint32, len(padded)/4)
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(padded[4*i:])
	}
	return words
}

// module collects the parts of a module with one function, which the format wants in a fixed order.
type module struct {
	last         id
	capabilities []uint32
	extensions   []string
	glsl         id
	globals      []id // the entry point's interface
	declared     map[declaration]id

	modes []uint32 // pairs of a float control and the width that it is for

	decorations, declarations, variables, code section
}

type declaration struct {
	op       opcode
	typ      id
	operands [5]uint32
}

func (m *module) newID() id {
	m.last++
	return m.last
}

func (m *module) require(capabilities ...uint32) {
	for _, c := range capabilities {
		if !slices.Contains(m.capabilities, c) {
			m.capabilities = append(m.capabilities, c)
		}
	}
}

func (m *module) extend(name string) {
	if !slices.Contains(m.extensions, name) {
		m.extensions = append(m.extensions, name)
	}
}

// declare returns the one id of a constant of type typ or, if that is zero, of a type.
func (m *module) declare(op opcode, typ id, operands ...uint32) id {
	key := declaration{op: op, typ: typ}
	copy(key.operands[:], operands)
	key.op |= opcode(len(operands)) << 16
	v, ok := m.declared[key]
	if !ok {
		v = m.declareNew(op, typ, operands...)
		m.declared[key] = v
	}
	return v
}

func (m *module) declareNew(op opcode, typ id, operands ...uint32) id {
	v := m.newID()
	head := []uint32{typ, v}
	if typ == 0 {
		head = head[1:]
	}
	m.declarations.put(op, append(head, operands...)...)
	return v
}

// scalar is the SPIR-V type of t. Integers are all unsigned, since the operations carry the sign.
func (m *module) scalar(t dtype.T) id {
	switch t {
	case dtype.Bool:
		return m.declare(opTypeBool, 0)
	case dtype.BFloat16:
		m.require(capBFloat16Type)
		m.extend("SPV_KHR_bfloat16")
		return m.declare(opTypeFloat, 0, 16, encodingBFloat16)
	case dtype.Float16:
		m.require(capFloat16)
	case dtype.Float64:
		m.require(capFloat64)
	case dtype.Uint8:
		m.require(capStorageBuffer8BitAccess)
	case dtype.Uint16:
		m.require(capStorageBuffer16BitAccess)
	}
	if t.IsFloat() {
		return m.declare(opTypeFloat, 0, uint32(t.Bits()))
	}
	return m.declare(opTypeInt, 0, uint32(t.Bits()), 0)
}

// vector is the type of n adjacent t, which for one is the scalar.
func (m *module) vector(t dtype.T, n int) id {
	if n == 1 {
		return m.scalar(t)
	}
	return m.declare(opTypeVector, 0, m.scalar(t), uint32(n))
}

func (m *module) pointer(storage uint32, to id) id { return m.declare(opTypePointer, 0, storage, to) }

func (m *module) constant(t dtype.T, bits uint64) id {
	switch {
	case t == dtype.Bool && bits != 0:
		return m.declare(opConstantTrue, m.scalar(t))
	case t == dtype.Bool:
		return m.declare(opConstantFalse, m.scalar(t))
	case t.Bits() == 64:
		return m.declare(opConstant, m.scalar(t), uint32(bits), uint32(bits>>32))
	}
	return m.declare(opConstant, m.scalar(t), uint32(bits))
}

func (m *module) word(bits uint32) id { return m.constant(dtype.Uint32, uint64(bits)) }

func (m *module) zero(typ id) id { return m.declare(opConstantNull, typ) }

// variable declares storage for a typ, and returns the pointer to it.
func (m *module) variable(storage uint32, typ id, initial ...id) id {
	pointer := m.pointer(storage, typ)
	if storage == storageFunction {
		v := m.newID()
		m.variables.put(opVariable, append([]uint32{pointer, v, storage}, initial...)...)
		return v
	}
	v := m.declareNew(opVariable, pointer, storage)
	m.globals = append(m.globals, v)
	return v
}

// op appends an instruction that has a result.
func (m *module) op(op opcode, typ id, operands ...uint32) id {
	v := m.newID()
	m.code = append(append(m.code, uint32(len(operands)+3)<<16|uint32(op), typ, v), operands...)
	return v
}

// assemble returns the module's words. The function's first block has the label entry.
func (m *module) assemble(name string, lanes int, entry id) []uint32 {
	void := m.declare(opTypeVoid, 0)
	signature := m.declare(opTypeFunction, 0, void)
	main := m.newID()
	model := uint32(memoryModelGLSL)
	if slices.Contains(m.capabilities, capVulkanMemoryModel) {
		model = memoryModelVulkan
	}

	out := make(section, 0, 128+len(m.decorations)+len(m.declarations)+len(m.variables)+len(m.code))
	out = append(out, magic, version15, 0, m.last+1, 0)
	for _, c := range m.capabilities {
		out.put(opCapability, c)
	}
	for _, extension := range m.extensions {
		out.put(opExtension, literal(extension)...)
	}
	out.put(opExtInstImport, append([]uint32{m.glsl}, literal("GLSL.std.450")...)...)
	out.put(opMemoryModel, addressingPhysical, model)
	out.put(opEntryPoint, slices.Concat([]uint32{modelCompute, main}, literal("main"), m.globals)...)
	out.put(opExecutionMode, main, modeLocalSize, uint32(lanes), 1, 1)
	for mode := range slices.Chunk(m.modes, 2) {
		out.put(opExecutionMode, main, mode[0], mode[1])
	}
	out.put(opName, append([]uint32{main}, literal(name)...)...)
	out = append(append(out, m.decorations...), m.declarations...)
	out.put(opFunction, void, main, 0, signature)
	out.put(opLabel, entry)
	out = append(append(out, m.variables...), m.code...)
	out.put(opReturn)
	out.put(opFunctionEnd)
	return out
}
