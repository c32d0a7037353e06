package spirv

import (
	"math/bits"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Elements move between memory and registers as words: an element of 32 bits or more is its own word,
// and narrower ones lie side by side in a Uint32. Words move in chunks, which are vectors of up to 16 bytes.
const chunkBytes = 16

// array is how a kernel.Mem is laid out.
type array struct {
	kernel.Mem
	base    id // a Global array's address; otherwise its variable
	storage uint32
	word    dtype.T

	// perWord is the most elements in a word. Outside a buffer Vulkan may have nothing narrower
	// than a word, so there an array whose elements are moved singly has one in each.
	perWord int
	chunk   int // words in each entry of the variable
}

func (e *emitter) declareArray(m kernel.MemID) array {
	a := array{Mem: e.k.Mems[m], word: e.k.Mems[m].Type, perWord: 1, chunk: 1, storage: storageFunction}
	if size := a.Type.Size(); size < 4 {
		a.word = dtype.Uint32
		if a.Space == kernel.Global || a.Vec*size >= 4 && !e.movedSingly(m) {
			a.perWord = 4 / size
		}
	}
	switch a.Space {
	case kernel.Global:
		return a
	case kernel.Shared:
		a.storage = storageWorkgroup
		a.chunk = min(max(a.Vec/a.perWord, 1), chunkBytes/a.word.Size())
	}
	perEntry := a.chunk * a.perWord
	entries := max(a.Len, len(a.Data), 1)
	typ := e.declare(opTypeArray, 0, e.vector(a.word, a.chunk), e.word(uint32(ints.CeilDiv(entries, perEntry))))
	if a.Space != kernel.Table {
		a.base = e.variable(a.storage, typ)
		return a
	}
	data := slices.Repeat([]id{e.constant(a.word, 0)}, entries)
	for i, element := range a.Data {
		data[i] = e.constant(a.word, element)
	}
	a.base = e.variable(a.storage, typ, e.declareNew(opConstantComposite, typ, data...))
	e.decorations.put(opDecorate, a.base, decorationNonWritable)
	return a
}

func (e *emitter) movedSingly(m kernel.MemID) bool {
	return slices.ContainsFunc(e.k.Body, func(in kernel.Instr) bool {
		return (in.Op == kernel.Load || in.Op == kernel.Store) && in.Mem() == m
	})
}

// place is the memory that a load or store touches.
type place struct {
	pointers []id    // to each chunk
	stored   dtype.T // of a chunk's components: the word type, or a narrower one for less than a word
	chunk    int     // components in each
	align    uint32  // bytes; zero outside a buffer
}

func (e *emitter) locate(in *kernel.Instr) place {
	a := &e.arrays[in.Mem()]
	words := ints.CeilDiv(in.Width(), a.perWord)
	p := place{stored: a.word, chunk: min(words, chunkBytes/a.word.Size())}
	if a.Space != kernel.Global {
		pointer := e.pointer(a.storage, e.vector(a.word, p.chunk))
		for i := range uint32(words / p.chunk) {
			chain := []id{a.base, e.entry(a, in.Args[0], i)}
			if p.chunk < a.chunk {
				chain = append(chain, e.withConstant(opBitwiseAnd, e.indexWord(in.Args[0]), uint32(a.chunk-1)))
			}
			p.pointers = append(p.pointers, e.op(opAccessChain, pointer, chain...))
		}
		return p
	}

	bytes := in.Width() * a.Type.Size()
	p.align = uint32(min(bytes, chunkBytes))
	switch bytes {
	case 1:
		p.stored = dtype.Uint8
	case 2:
		p.stored = dtype.Uint16
	}
	long := e.scalar(dtype.Uint64)
	index := e.convert(e.argType(in, 0), dtype.Int64, e.arg(in, 0))
	address := e.op(opIAdd, long, e.baseOf(in), e.op(opIMul, long, index, e.constant(dtype.Uint64, uint64(a.Type.Size()))))
	for i := range words / p.chunk {
		if i > 0 {
			address = e.op(opIAdd, long, address, e.constant(dtype.Uint64, chunkBytes))
		}
		p.pointers = append(p.pointers, e.op(opConvertUToPtr, e.pointer(storagePhysical, e.vector(p.stored, p.chunk)), address))
	}
	return p
}

func (e *emitter) indexWord(index kernel.Value) id {
	return e.convert(e.k.Body[index].Type, dtype.Uint32, e.values[index])
}

// entry is the number of the variable's entry that holds an element, plus skip. A constant term
// stays outside the division, where the driver can make it part of the access.
func (e *emitter) entry(a *array, index kernel.Value, skip uint32) id {
	perEntry := uint32(a.chunk * a.perWord)
	switch def := &e.k.Body[index]; def.Op {
	case kernel.Const:
		return e.word(uint32(int32(def.Imm)>>bits.TrailingZeros32(perEntry)) + skip)
	case kernel.Add:
		if c := &e.k.Body[def.Args[1]]; c.Op == kernel.Const && int32(c.Imm) > 0 && uint32(c.Imm)%perEntry == 0 {
			return e.entry(a, def.Args[0], skip+uint32(c.Imm)/perEntry)
		}
	}
	whole := e.withConstant(opShiftRightArithmetic, e.indexWord(index), uint32(bits.TrailingZeros32(perEntry)))
	return e.withConstant(opIAdd, whole, skip)
}

// access returns the memory operands of a load or store. The Vulkan memory model shares
// nothing between lanes unless asked, by accessMakeVisible or accessMakeAvailable.
func (e *emitter) access(a *array, align, sharing uint32) []uint32 {
	switch {
	case a.Handed: // an address has no variable that could be declared coherent
		return []uint32{accessAligned | accessVolatile, align}
	case a.Space == kernel.Global:
		return []uint32{accessAligned, align}
	case a.Space == kernel.Shared && e.cooperative:
		return []uint32{sharing | accessNonPrivate, e.word(scopeWorkgroup)}
	}
	return nil
}

// load returns the words that hold the elements.
func (e *emitter) load(in *kernel.Instr) (words []id) {
	a, p := &e.arrays[in.Mem()], e.locate(in)
	chunks := e.guarded(e.arg(in, 1), e.vector(a.word, p.chunk), func() (chunks []id) {
		for _, pointer := range p.pointers {
			operands := append([]uint32{pointer}, e.access(a, p.align, accessMakeVisible)...)
			chunks = append(chunks, e.convert(p.stored, a.word, e.op(opLoad, e.vector(p.stored, p.chunk), operands...)))
		}
		return chunks
	})
	for _, chunk := range chunks {
		words = append(words, e.split(a.word, p.chunk, chunk)...)
	}
	return words
}

// element widens the i'th element that a load read.
func (e *emitter) element(load kernel.Value, i int) id {
	a := &e.arrays[e.k.Body[load].Mem()]
	word, which := e.vectors[load][i/a.perWord], uint32(i%a.perWord)
	width := uint32(a.Type.Bits())
	switch {
	case width >= 32:
		return word
	case a.Type.IsHalf():
		return e.unpackHalf(a.Type, word, which)
	}
	top := e.withConstant(opShiftLeftLogical, word, 32-width*(which+1))
	value := e.withConstant(bySign(a.Type, opShiftRightArithmetic, opShiftRightLogical), top, 32-width)
	if a.Type == dtype.Bool {
		return e.test(opINotEqual, value, e.word(0))
	}
	return value
}

func (e *emitter) store(in *kernel.Instr) {
	a, p := &e.arrays[in.Mem()], e.locate(in)
	var words []id
	for elements := range slices.Chunk(in.Args[2:], a.perWord) {
		words = append(words, e.pack(a, elements))
	}
	e.guarded(e.arg(in, 1), 0, func() []id {
		for i, pointer := range p.pointers {
			chunk := e.convert(a.word, p.stored, e.join(a.word, words[i*p.chunk:][:p.chunk]...))
			e.code.put(opStore, append([]uint32{pointer, chunk}, e.access(a, p.align, accessMakeAvailable)...)...)
		}
		return nil
	})
}

// pack narrows elements into one word.
func (e *emitter) pack(a *array, elements []kernel.Value) id {
	if a.Type.Size() >= 4 {
		return e.values[elements[0]]
	}
	if word := e.loadedWord(a, elements); word != 0 {
		return word
	}
	xs := make([]id, len(elements))
	computed := true // so a device that flushes subnormals has had its chance to
	for i, v := range elements {
		xs[i] = e.values[v]
		computed = computed && e.k.Body[v].Op >= kernel.Add && e.k.Body[v].Op <= kernel.Fma
	}
	if a.Type == dtype.BFloat16 && computed && e.roundsByAdding() {
		return e.packRounded(e.addToRound, xs)
	}
	if a.Type.IsHalf() {
		return e.packHalves(a.Type, xs...)
	}
	word := e.word(0)
	for i, x := range xs {
		if a.Type == dtype.Bool {
			x = e.wordOp(opSelect, x, e.word(1), e.word(0))
		}
		field := e.withConstant(opShiftLeftLogical, e.withConstant(opBitwiseAnd, x, uint32(a.Type.Mask())), uint32(i*a.Type.Bits()))
		word = e.wordOp(opBitwiseOr, word, field)
	}
	return word
}

// loadedWord returns the word that the elements were loaded in, if they are all of it and in order,
// so that a copy converts nothing. Otherwise it returns zero.
func (e *emitter) loadedWord(a *array, elements []kernel.Value) id {
	load, first, ok := e.k.LoadedTogether(a.Type, elements)
	if !ok || e.arrays[e.k.Body[load].Mem()].perWord != len(elements) {
		return 0
	}
	return e.vectors[load][first/len(elements)]
}
