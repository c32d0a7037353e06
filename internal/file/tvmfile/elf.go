package tvmfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Only the dynamic symbols are read. debug/elf would inflate and copy whatever the file describes, without limit.

const (
	mostTableBytes = 64 << 20 // of the symbols, and again of their names
	longestSymbol  = 1 << 10  // longer ones are none of TVM's, and are passed over
)

var errDamaged = errors.New("the library is truncated or damaged")

// elfFile keeps the first error of its reads.
type elfFile struct {
	r     io.ReaderAt
	order binary.ByteOrder
	wide  bool // of the 64-bit class
	err   error
}

func (f *elfFile) bytes(offset, size uint64) []byte {
	if f.err == nil && size > mostTableBytes {
		f.err = fmt.Errorf("a table of the library has %d bytes, and the limit is %d", size, mostTableBytes)
	}
	if f.err != nil {
		return nil
	}
	data, err := io.ReadAll(io.NewSectionReader(f.r, int64(offset), int64(size)))
	if err != nil || uint64(len(data)) != size {
		f.err, data = errDamaged, nil
	}
	return data
}

// records decodes a table of the structures that suit the file's class, as their 64-bit form.
func records[Narrow, Wide any](f *elfFile, table []byte, widen func(Narrow) Wide) (all []Wide) {
	if f.wide {
		all = make([]Wide, len(table)/binary.Size(new(Wide)))
		_, _ = binary.Decode(table, f.order, all) // they fit
		return all
	}
	narrow := make([]Narrow, len(table)/binary.Size(new(Narrow)))
	_, _ = binary.Decode(table, f.order, narrow)
	for _, n := range narrow {
		all = append(all, widen(n))
	}
	return all
}

// dynamicSymbols shows visit each symbol of a shared library, and returns its machine.
func dynamicSymbols(r io.ReaderAt, visit func(name []byte, s elf.Sym64)) (elf.Machine, error) {
	f := &elfFile{r: r, order: binary.LittleEndian}
	start := f.bytes(0, uint64(binary.Size(elf.Header64{})))
	if f.err != nil {
		return 0, f.err
	}
	if f.wide = elf.Class(start[elf.EI_CLASS]) == elf.ELFCLASS64; elf.Data(start[elf.EI_DATA]) == elf.ELFDATA2MSB {
		f.order = binary.BigEndian
	}
	h := records(f, start, func(h elf.Header32) elf.Header64 {
		return elf.Header64{Type: h.Type, Machine: h.Machine, Shoff: uint64(h.Shoff), Shentsize: h.Shentsize, Shnum: h.Shnum}
	})[0]
	if elf.Type(h.Type) != elf.ET_DYN {
		return 0, ErrNotTVM
	}
	sections := records(f, f.bytes(h.Shoff, uint64(h.Shnum)*uint64(h.Shentsize)), func(s elf.Section32) elf.Section64 {
		return elf.Section64{Type: s.Type, Off: uint64(s.Off), Size: uint64(s.Size), Link: s.Link}
	})
	for _, table := range sections {
		if elf.SectionType(table.Type) != elf.SHT_DYNSYM {
			continue
		}
		if int(table.Link) >= len(sections) {
			return 0, errDamaged
		}
		names := f.bytes(sections[table.Link].Off, sections[table.Link].Size)
		for _, s := range records(f, f.bytes(table.Off, table.Size), func(s elf.Sym32) elf.Sym64 {
			return elf.Sym64{Name: s.Name, Info: s.Info, Shndx: s.Shndx}
		}) {
			rest := names[min(uint64(s.Name), uint64(len(names))):]
			if name, _, ended := bytes.Cut(rest[:min(len(rest), longestSymbol)], []byte{0}); ended {
				visit(name, s)
			}
		}
		break
	}
	return elf.Machine(h.Machine), f.err
}
