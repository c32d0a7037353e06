package qnnapi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// System is the library that reads a binary's description.
type System struct{ table }

// OpenSystem opens the library at path or, if that is empty, finds it: first beside backend, if that is a path.
func OpenSystem(path, backend string) (*System, error) {
	near := ""
	if filepath.Base(backend) != backend && backend != "" {
		near, _ = filepath.Abs(backend) // a failure leaves it empty
		if native.CheckFile(near) == nil {
			near = filepath.Dir(near)
		}
	}
	file, err := load("QNN system library "+fileName("QnnSystem"), "QnnSystem", path, near)
	if err != nil {
		return nil, err
	}
	p, err := findProvider(file, "QnnSystemInterface_getProviders", 1, func(p *systemProvider) version { return p.api })
	if err != nil {
		return nil, err
	}
	return &System{table{path: file.Path, slots: slices.Clone(p.table[:])}}, nil
}

// Path is the library's file.
func (s *System) Path() string { return s.path }

// IsBinary reports whether a file starts as a context binary does. There is no magic number,
// but there are four small big-endian words, of which the first is a version.
func IsBinary(head []byte) bool {
	if len(head) < 16 {
		return false
	}
	word := func(i int) uint32 { return binary.BigEndian.Uint32(head[4*i:]) }
	return word(0) >= 1 && word(0) < 8 && word(1)|word(2)|word(3) < 256
}

// BinaryInfo describes a context binary. None of it points into QNN's memory.
type BinaryInfo struct {
	Backend, BuildID, APIVersion string
	SoCVersion                   string
	SoCModel, Architecture       int // zero if not known
	Graphs                       []GraphInfo
}

// GraphInfo describes a graph.
type GraphInfo struct {
	Name            string
	Inputs, Outputs []TensorInfo
}

// Describe reads what a binary says of itself, and refuses one that is cut short.
func (s *System) Describe(data []byte) (info *BinaryInfo, err error) {
	if len(data) == 0 {
		return nil, errors.New("the context binary is empty")
	}
	defer native.Bounded(len(data), native.ParsedPerSecond)()
	native.Guard(func() {
		var handle uintptr
		if err = s.call(systemContextCreate, uintptr(unsafe.Pointer(&handle))); err != nil {
			return
		}
		var raw *binaryInfo
		if s.slots[systemContextGetMetaData.slot] != 0 {
			err = s.call(systemContextGetMetaData, handle, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)),
				uintptr(unsafe.Pointer(&raw)))
		} else {
			err = s.call(systemContextGetBinaryInfo, handle, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)),
				uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(new(uint64))))
		}
		if err == nil {
			info, err = readBinary(raw)
		}
		err = errors.Join(err, s.call(systemContextFree, handle))
	})
	if err != nil {
		return nil, err
	}
	return info, nil
}

func unknownVersion(what string, v uint32) error {
	return fault.New(fault.ErrUnsupported, "QNN describes %s with a structure of version %d, which axle does not know", what, v)
}

func readBinary(raw *binaryInfo) (*BinaryInfo, error) {
	if raw == nil {
		return nil, errors.New("QNN gave no description of the binary")
	}
	info := new(BinaryInfo)
	var graphs list[graphInfo]
	switch raw.version {
	case 1, 2:
		graphs = (*binaryInfoV1)(unsafe.Pointer(raw)).graphs
	case 3:
		v3 := (*binaryInfoV3)(unsafe.Pointer(raw))
		graphs, info.SoCModel = v3.graphs, int(v3.socModel)
		m := v3.metadata
		if raw.backendID == htpID && m != nil && uintptr(v3.metadataSize) >= unsafe.Sizeof(*m) && m.version == 1 {
			info.Architecture = int(m.architecture)
		}
	default:
		return nil, unknownVersion("the binary", raw.version)
	}
	info.Backend, info.APIVersion = backendKind(raw.backendID), raw.core.String()
	info.BuildID, info.SoCVersion = native.GoString(raw.buildID), native.GoString(raw.socVersion)
	for i := range graphs.items() {
		g := &graphs.items()[i]
		if g.version < 1 || g.version > 3 {
			return nil, unknownVersion("a graph", g.version)
		}
		name := native.GoString(g.name)
		inputs, inputErr := readTensors(g.inputs.items())
		outputs, outputErr := readTensors(g.outputs.items())
		if err := errors.Join(inputErr, outputErr); err != nil {
			return nil, fmt.Errorf("graph %q: %w", name, err)
		}
		info.Graphs = append(info.Graphs, GraphInfo{name, inputs, outputs})
	}
	return info, nil
}
