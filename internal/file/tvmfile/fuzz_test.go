package tvmfile

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

// sharedLibrary is an ELF file that exports the given functions.
func sharedLibrary(wide bool, order binary.ByteOrder, functions ...string) string {
	encode := func(narrow, wider any) []byte {
		if wide {
			narrow = wider
		}
		return expect.Must(binary.Append(nil, order, narrow))
	}
	section := func(kind elf.SectionType, offset, size, link int) []byte {
		return encode(elf.Section32{Type: uint32(kind), Off: uint32(offset), Size: uint32(size), Link: uint32(link)},
			elf.Section64{Type: uint32(kind), Off: uint64(offset), Size: uint64(size), Link: uint32(link)})
	}
	names, symbols, info := []byte{0}, encode(elf.Sym32{}, elf.Sym64{}), elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC)
	for _, name := range functions {
		at := uint32(len(names))
		symbols = append(symbols, encode(elf.Sym32{Name: at, Info: info, Shndx: 1}, elf.Sym64{Name: at, Info: info, Shndx: 1})...)
		names = append(names, name+"\x00"...)
	}
	ident := [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', map[bool]byte{false: 1, true: 2}[wide], map[bool]byte{false: 1, true: 2}[order == binary.BigEndian], 1}
	start := len(encode(elf.Header32{}, elf.Header64{}))
	table, null := start+len(names)+len(symbols), section(elf.SHT_NULL, 0, 0, 0)
	kind, machine, each := uint16(elf.ET_DYN), uint16(elf.EM_AARCH64), uint16(len(null))
	return string(slices.Concat(
		encode(elf.Header32{Ident: ident, Type: kind, Machine: machine, Version: 1, Shoff: uint32(table), Shentsize: each, Shnum: 3},
			elf.Header64{Ident: ident, Type: kind, Machine: machine, Version: 1, Shoff: uint64(table), Shentsize: each, Shnum: 3}),
		names, symbols, null, section(elf.SHT_STRTAB, start, len(names), 0), section(elf.SHT_DYNSYM, start+len(names), len(symbols), 1)))
}

func TestEveryClassOfELF(t *testing.T) {
	for _, wide := range []bool{false, true} {
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			file := sharedLibrary(wide, order, "__tvm_ffi_sub", "main", "__tvm_ffi_add", "TVMBackendParallelLaunch")
			expect.Same(t, len(expect.Must(expect.Must(elf.NewFile(strings.NewReader(file))).DynamicSymbols())), 4)
			expect.Same(t, expect.Must(Read(strings.NewReader(file))),
				&Library{Generation: FFI, Machine: "arm64", Functions: []string{"add", "sub"}, Backend: true, Parallel: true})
			for n := len(elf.ELFMAG); n < len(file); n++ {
				expect.Same(t, expect.Failure(Read(strings.NewReader(file[:n]))), errDamaged)
			}
		}
	}
}

// FuzzLibrary demands that all that is said of a file is in it.
func FuzzLibrary(f *testing.F) {
	f.Add("\x7fELF\x02\x01\x01")
	f.Add("MZ__tvm_main__")
	f.Add(sharedLibrary(true, binary.LittleEndian, "__tvm_ffi_add", "__tvm_ffi__library_bin"))
	f.Add(sharedLibrary(false, binary.BigEndian, "__tvm_main__", "add", "TVMBackendParallelLaunch"))
	for _, text := range texts {
		f.Add("\x00" + text + "\x00")
	}
	f.Fuzz(func(t *testing.T, content string) {
		l, err := Read(strings.NewReader(content))
		if expect.PlainText(t, err); err == nil {
			if l.Generation == "" || !slices.IsSorted(l.Functions) || slices.ContainsFunc(l.Functions, func(name string) bool { return !strings.Contains(content, name) }) {
				t.Errorf("got %+v", l)
			}
		}
		found, _ := Signatures(strings.NewReader(content))
		for name, s := range found {
			for _, v := range slices.Concat(s.Params, s.Results) {
				if !strings.Contains(content, name) || !strings.Contains(content, v.Name) || slices.ContainsFunc(v.Shape, func(n int) bool { return n < -1 }) {
					t.Errorf("%q has %+v", name, v)
				}
			}
		}
	})
}
