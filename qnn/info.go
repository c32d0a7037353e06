package qnn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/native/qnnapi"
)

// BinaryInfo describes a context binary.
type BinaryInfo struct {
	_ struct{}

	Backend    string // as in RuntimeInfo
	BuildID    string // the version of the SDK that built it
	APIVersion string
	Chip       string // such as "SM8650 (Hexagon v75)"; what the binary leaves out is "unspecified"
	Graphs     []GraphInfo
}

// GraphInfo describes a graph.
type GraphInfo struct {
	_ struct{}

	Name            string
	Inputs, Outputs []TensorInfo
}

// TensorInfo describes an input or an output.
type TensorInfo struct {
	_ struct{}

	Name  string
	ID    uint32
	DType axle.DType // of the bytes that QNN reads or writes; zero if axle has none like it
	Shape []int
	Bytes int

	Quantization *Quantization // nil unless it is quantised per tensor or per axis
}

// Quantization maps an integer q to the real number (q - ZeroPoint) * Scale. QNN's own offset is -ZeroPoint.
type Quantization struct {
	_ struct{}

	// There is one of each for the whole tensor, or one for each position along Axis.
	Scales     []float64
	ZeroPoints []int64
	Axis       int

	Bits int // how many of an element's low bits count
}

// String gives the dtype and shape.
func (t TensorInfo) String() string { return fmt.Sprintf("%v%v", t.DType, t.Shape) }

// Inspect describes a context binary without loading it. It needs only the system library, so it works on any
// machine that has the SDK, whatever chip the binary is for.
func Inspect(path string, opts ...Option) (info BinaryInfo, err error) {
	o := gather(opts)
	err = withMapped(path, func(data []byte) error {
		system, err := qnnapi.OpenSystem(o.system, o.backend)
		if err != nil {
			return err
		}
		binary, err := system.Describe(data)
		info = describeBinary(binary)
		return err
	})
	return info, failed("inspect "+path, err)
}

func describeBinary(b *qnnapi.BinaryInfo) BinaryInfo {
	if b == nil {
		return BinaryInfo{}
	}
	info := BinaryInfo{Backend: b.Backend, BuildID: b.BuildID, APIVersion: b.APIVersion, Chip: chip(b)}
	for _, g := range b.Graphs {
		info.Graphs = append(info.Graphs, describeGraph(g))
	}
	return info
}

func describeGraph(g qnnapi.GraphInfo) GraphInfo {
	describe := func(tensors []qnnapi.TensorInfo) []TensorInfo {
		infos := make([]TensorInfo, len(tensors))
		for i, t := range tensors {
			infos[i] = TensorInfo{Name: t.Name, ID: t.ID, DType: axle.DType(t.DType), Shape: slices.Clone(t.Shape), Bytes: t.Bytes}
			if q := t.Quantization; q != nil {
				infos[i].Quantization = &Quantization{Scales: slices.Clone(q.Scales), ZeroPoints: slices.Clone(q.ZeroPoints), Axis: q.Axis, Bits: q.Bits}
			}
		}
		return infos
	}
	return GraphInfo{Name: g.Name, Inputs: describe(g.Inputs), Outputs: describe(g.Outputs)}
}

// socModels names QNN's numbers for the common chips with an HTP.
var socModels = map[int]string{
	30: "SM8350", 35: "SM7325", 36: "SM8450", 37: "SC8280X", 39: "SA8295", 41: "SM7450", 42: "SM8475", 43: "SM8550",
	52: "SA8255", 53: "SXR2230P", 54: "SM7475", 57: "SM8650", 60: "SC8380XP", 62: "SA8540", 64: "SM7550", 66: "QCS8550",
	68: "SM8635", 69: "SM8750", 70: "SM7675", 72: "SA8797", 73: "SM7635", 75: "SXR2330P", 77: "QCS9100", 82: "QCS8300",
	85: "SM8735", 86: "SM7750", 87: "SM8850",
}

func chip(b *qnnapi.BinaryInfo) string {
	name := cmp.Or(socModels[b.SoCModel], b.SoCVersion)
	if name == "" && b.SoCModel != 0 {
		name = fmt.Sprint("SoC model ", b.SoCModel)
	}
	name = cmp.Or(name, "unspecified")
	if b.Architecture != 0 {
		name += fmt.Sprintf(" (Hexagon v%d)", b.Architecture)
	}
	return name
}
