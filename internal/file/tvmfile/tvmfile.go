// Package tvmfile reads what a library compiled by TVM says about itself, without running any of it.
package tvmfile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

// Generation is the runtime interface that a library was compiled for.
type Generation string

// The generations.
const (
	FFI     Generation = "tvm-ffi"
	Classic Generation = "classic"
)

// Library describes a shared library. Of one that is not ELF only the generation is known,
// and the flags are set to be on the safe side.
type Library struct {
	Generation Generation
	Machine    string   // as GOARCH names it, where it can
	Functions  []string // sorted

	Bundle   bool // it holds further modules, such as a Relax executable or GPU code
	Backend  bool // it needs services, such as workspace, that tvm-ffi alone does not give
	Parallel bool // it runs loops on TVM's thread pool, of which each calling thread gets its own
}

// ErrNotTVM means that a file is not a shared library that TVM made.
var ErrNotTVM = errors.New("it is not a library compiled by TVM")

const (
	ffiPrefix     = "__tvm_ffi_"
	mostFunctions = 1 << 16
)

// classicMarks are symbols of which every classic library has one.
var classicMarks = []string{"__tvm_main__", "__tvm_module_ctx", "__TVMAPISetLastError", "TVMAPISetLastError", "__tvm_dev_mblob"}

// Read describes the library in r.
func Read(r io.ReaderAt) (*Library, error) {
	magic := make([]byte, 4)
	if _, err := r.ReadAt(magic, 0); err != nil {
		return nil, ErrNotTVM
	}
	switch {
	case string(magic) == elf.ELFMAG:
		return readELF(r)
	case string(magic) == "\xcf\xfa\xed\xfe", string(magic[:2]) == "MZ":
		return readOther(r)
	}
	return nil, ErrNotTVM
}

var machines = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_386: "386"}

func readELF(r io.ReaderAt) (*Library, error) {
	l := new(Library)
	var exported [][]byte
	machine, err := dynamicSymbols(r, func(name []byte, s elf.Sym64) {
		switch {
		case bytes.HasPrefix(name, []byte(ffiPrefix)):
			l.Generation = FFI
		case l.Generation == "" && slices.Contains(classicMarks, string(name)):
			l.Generation = Classic
		}
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && elf.ST_BIND(s.Info) == elf.STB_GLOBAL && elf.SectionIndex(s.Shndx) != elf.SHN_UNDEF && len(exported) <= mostFunctions {
			exported = append(exported, name)
		}
		l.Bundle = l.Bundle || string(name) == "__tvm_dev_mblob" || string(name) == ffiPrefix+"_library_bin"
		l.Backend = l.Backend || bytes.Contains(name, []byte("TVMBackend"))
		l.Parallel = l.Parallel || bytes.HasSuffix(name, []byte("TVMBackendParallelLaunch"))
	})
	switch {
	case err != nil:
		return nil, err
	case l.Generation == "":
		return nil, ErrNotTVM
	case len(exported) > mostFunctions:
		return nil, fmt.Errorf("the library has over %d functions, which is the limit", mostFunctions)
	}
	l.Machine = cmp.Or(machines[machine], strings.ToLower(strings.TrimPrefix(machine.String(), "EM_")))
	for _, symbol := range exported {
		if name, marked := strings.CutPrefix(string(symbol), ffiPrefix); (marked || l.Generation == Classic) && !strings.HasPrefix(name, "_") {
			l.Functions = append(l.Functions, name)
		}
	}
	slices.Sort(l.Functions)
	return l, nil
}

// readOther looks for the names of TVM's symbols in a Mach-O or PE file.
func readOther(r io.ReaderAt) (*Library, error) {
	l := &Library{Machine: runtime.GOARCH, Bundle: true, Parallel: true}
	err := scan(r, func(piece []byte) {
		if bytes.Contains(piece, []byte(ffiPrefix)) {
			l.Generation = FFI
		} else if l.Generation == "" && slices.ContainsFunc(classicMarks, func(m string) bool { return bytes.Contains(piece, []byte(m)) }) {
			l.Generation = Classic
		}
	})
	if err == nil && l.Generation == "" {
		err = ErrNotTVM
	}
	return l, err
}

// HasCUDA reports whether a library has CUDA kernels, from TVM or from nvcc. It reads the whole file.
func HasCUDA(r io.ReaderAt) (found bool, err error) {
	const (
		module  = "\x04\x00\x00\x00\x00\x00\x00\x00cuda" // the kind of a bundled one, after its length
		section = "\x00.nv_fatbin\x00"
	)
	err = scan(r, func(piece []byte) {
		found = found || bytes.Contains(piece, []byte(module)) || bytes.Contains(piece, []byte(section))
	})
	return found, err
}

// longestText is how far the pieces of a scan overlap.
const longestText = 64 << 10

// scan shows visit the whole of r, in pieces: a model's weights can take gigabytes.
func scan(r io.ReaderAt, visit func(piece []byte)) error {
	const step = 8 * longestText
	piece := make([]byte, step+longestText)
	for at := int64(0); ; at += step {
		n, err := r.ReadAt(piece, at)
		visit(piece[:n])
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
