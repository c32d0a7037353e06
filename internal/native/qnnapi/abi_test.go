package qnnapi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/testing/need"
)

// fact says that a C expression over QNN's headers equals a number, and what Go makes of the same thing.
type fact struct {
	c         string
	want, got uintptr
}

func facts() []fact {
	var (
		p  provider
		sp systemProvider
		t  tensor
		q  quantizeParams
		a  axisScaleOffset
		b  bitsScaleOffset
		ba bitsAxisScaleOffset
		g  graphInfo
		v1 binaryInfoV1
		v3 binaryInfoV3
		hi htpInfrastructure
		pc powerConfig
	)
	var all []fact
	is := func(c string, want, got uintptr) { all = append(all, fact{c, want, got}) }
	var structure string
	var members []string
	// in names the structure of the lines that follow, and the union members that each field is in.
	in := func(name string, within ...string) { structure, members = name, within }
	at := func(field string, want, got uintptr) {
		for _, member := range members {
			is(fmt.Sprintf("offsetof(%s, %s)", structure, strings.TrimPrefix(member+"."+field, ".")), want, got)
		}
	}
	first := unsafe.Offsetof(g.inputs.first)

	in("QnnInterface_t", "")
	at("backendId", 0, unsafe.Offsetof(p.backendID))
	at("apiVersion.coreApiVersion", 16, unsafe.Offsetof(p.core))
	at("QNN_INTERFACE_VER_NAME", 40, unsafe.Offsetof(p.table))
	in("QnnSystemInterface_t", "")
	at("systemApiVersion", 16, unsafe.Offsetof(sp.api))
	at("QNN_SYSTEM_INTERFACE_VER_NAME", 32, unsafe.Offsetof(sp.table))

	is("sizeof(Qnn_Tensor_t)", 144, unsafe.Sizeof(t))
	in("Qnn_Tensor_t", "v1", "v2")
	at("id", 8, unsafe.Offsetof(t.id))
	at("name", 16, unsafe.Offsetof(t.name))
	at("type", 24, unsafe.Offsetof(t.kind))
	at("dataFormat", 28, unsafe.Offsetof(t.format))
	at("dataType", 32, unsafe.Offsetof(t.dataType))
	at("quantizeParams", 40, unsafe.Offsetof(t.quantization))
	at("rank", 80, unsafe.Offsetof(t.rank))
	at("dimensions", 88, unsafe.Offsetof(t.dimensions))
	at("memType", 96, unsafe.Offsetof(t.memoryType))
	at("clientBuf.data", 104, unsafe.Offsetof(t.data))
	at("clientBuf.dataSize", 112, unsafe.Offsetof(t.dataSize))
	in("Qnn_Tensor_t", "v2")
	at("isDynamicDimensions", 120, unsafe.Offsetof(t.dynamic))

	is("sizeof(Qnn_QuantizeParams_t)", 40, unsafe.Sizeof(q))
	in("Qnn_QuantizeParams_t", "")
	at("quantizationEncoding", 4, unsafe.Offsetof(q.encoding))
	at("bwAxisScaleOffsetEncoding", 8, unsafe.Offsetof(q.union))
	is("sizeof(Qnn_ScaleOffset_t)", 8, unsafe.Sizeof(b.scaleOffset))
	is("offsetof(Qnn_ScaleOffset_t, offset)", 4, unsafe.Offsetof(scaleOffset{}.offset))
	is("offsetof(Qnn_BwScaleOffset_t, scale)", 4, unsafe.Offsetof(b.scaleOffset))
	is("offsetof(Qnn_BwScaleOffset_t, offset)", 8, unsafe.Offsetof(b.offset))
	in("Qnn_AxisScaleOffset_t", "")
	at("numScaleOffsets", 4, unsafe.Offsetof(a.count))
	at("scaleOffset", 8, unsafe.Offsetof(a.pairs))
	in("Qnn_BwAxisScaleOffset_t", "")
	at("axis", 4, unsafe.Offsetof(ba.axis))
	at("numElements", 8, unsafe.Offsetof(ba.count))
	at("scales", 16, unsafe.Offsetof(ba.scales))
	at("offsets", 24, unsafe.Offsetof(ba.offsets))

	is("sizeof(QnnSystemContext_GraphInfo_t)", 88, unsafe.Sizeof(g))
	in("QnnSystemContext_GraphInfo_t", "graphInfoV1", "graphInfoV2", "graphInfoV3")
	at("graphName", 8, unsafe.Offsetof(g.name))
	at("numGraphInputs", 16, unsafe.Offsetof(g.inputs))
	at("graphInputs", 24, unsafe.Offsetof(g.inputs)+first)
	at("numGraphOutputs", 32, unsafe.Offsetof(g.outputs))
	at("graphOutputs", 40, unsafe.Offsetof(g.outputs)+first)

	in("QnnSystemContext_BinaryInfo_t", "contextBinaryInfoV1", "contextBinaryInfoV2", "contextBinaryInfoV3")
	at("backendId", 8, unsafe.Offsetof(v1.backendID))
	at("buildId", 16, unsafe.Offsetof(v1.buildID))
	at("coreApiVersion", 24, unsafe.Offsetof(v1.core))
	at("socVersion", 48, unsafe.Offsetof(v1.socVersion))
	in(structure, "contextBinaryInfoV1", "contextBinaryInfoV2")
	at("numGraphs", 120, unsafe.Offsetof(v1.graphs))
	at("graphs", 128, unsafe.Offsetof(v1.graphs)+first)
	in(structure, "contextBinaryInfoV3")
	at("numGraphs", 96, unsafe.Offsetof(v3.graphs))
	at("graphs", 104, unsafe.Offsetof(v3.graphs)+first)
	at("contextMetadataSize", 120, unsafe.Offsetof(v3.metadataSize))
	at("contextMetadata", 128, unsafe.Offsetof(v3.metadata))
	at("socModel", 136, unsafe.Offsetof(v3.socModel))
	is("offsetof(QnnHtpSystemContext_ContextBlobInfo_t, contextBinaryContextBlobInfoV1.dspArch)", 4, unsafe.Offsetof(v3.metadata.architecture))

	is("offsetof(QnnHtpDevice_Infrastructure_t, perfInfra)", 8, unsafe.Offsetof(hi.table))
	is("sizeof(QnnHtpPerfInfrastructure_PowerConfig_t)", 68, unsafe.Sizeof(pc))
	in("QnnHtpPerfInfrastructure_PowerConfig_t", "dcvsV3Config")
	at("contextId", 4, unsafe.Offsetof(pc.id))
	at("setDcvsEnable", 8, unsafe.Offsetof(pc.setScaling))
	at("dcvsEnable", 12, unsafe.Offsetof(pc.scaling))
	at("powerMode", 16, unsafe.Offsetof(pc.mode))
	at("setSleepLatency", 20, unsafe.Offsetof(pc.setSleepLatency))
	at("sleepLatency", 24, unsafe.Offsetof(pc.sleepLatency))
	at("setBusParams", 36, unsafe.Offsetof(pc.bus))
	at("setCoreParams", 52, unsafe.Offsetof(pc.core))
	at("coreVoltageCornerMax", 64, unsafe.Offsetof(pc.core)+unsafe.Offsetof(pc.core.most))
	return all
}

func TestSizesAndOffsets(t *testing.T) {
	if unsafe.Sizeof(uintptr(0)) != 8 {
		t.Skip("QNN is bound only on 64-bit platforms")
	}
	for _, f := range facts() {
		if f.got != f.want {
			t.Errorf("%s is %d, but %d in Go", f.c, f.want, f.got)
		}
	}
}

// The headers are proprietary, so this runs only where someone has installed the SDK.
func TestAgainstQualcommsHeaders(t *testing.T) {
	root := os.Getenv("QNN_SDK_ROOT")
	include := filepath.Join(root, "include", "QNN")
	if _, err := os.Stat(include); root == "" || err != nil {
		need.Missing(t, "qnn-headers", "there is no $QNN_SDK_ROOT/include/QNN")
	}
	var source strings.Builder
	for _, header := range []string{"stdbool.h", "QnnInterface.h", "System/QnnSystemInterface.h", "HTP/QnnHtpCommon.h", "HTP/QnnHtpDevice.h", "HTP/QnnHtpSystemContext.h"} {
		fmt.Fprintf(&source, "#include <%s>\n", header)
	}
	assert := func(c string, value any) { fmt.Fprintf(&source, "_Static_assert(%s == %d, %[1]q);\n", c, value) }
	for _, f := range facts() {
		assert(f.c, f.want)
	}
	for table, functions := range map[string][]function{
		"QNN_INTERFACE_VER_TYPE": {
			propertyHasCapability, backendCreate, backendGetBuildID, backendFree, contextCreateFromBinary, contextFree,
			graphRetrieve, graphExecute, logCreate, logSetLogLevel, deviceGetInfrastructure, deviceCreate, deviceFree,
		},
		"QNN_SYSTEM_INTERFACE_VER_TYPE":     {systemContextCreate, systemContextGetBinaryInfo, systemContextGetMetaData, systemContextFree},
		"QnnHtpDevice_PerfInfrastructure_t": {createPowerConfigID, destroyPowerConfigID, setPowerConfig},
	} {
		for _, f := range functions {
			assert(fmt.Sprintf("offsetof(%s, %s)", table, f.name), 8*f.slot)
		}
	}
	for name, value := range map[string]int{
		"QNN_PROPERTY_GROUP_DEVICE": propertyDevice, "QNN_DEFINITION_DEFINED": defined, "QNN_DEFINITION_UNDEFINED": undefined,
		"QNN_TENSOR_DATA_FORMAT_DENSE": denseFormat, "QNN_TENSORMEMTYPE_RAW": rawMemory, "QNN_BACKEND_ID_HTP": htpID,
		"QNN_QUANTIZATION_ENCODING_SCALE_OFFSET":         encodingScaleOffset,
		"QNN_QUANTIZATION_ENCODING_AXIS_SCALE_OFFSET":    encodingAxisScaleOffset,
		"QNN_QUANTIZATION_ENCODING_BW_SCALE_OFFSET":      encodingBitsScaleOffset,
		"QNN_QUANTIZATION_ENCODING_BW_AXIS_SCALE_OFFSET": encodingBitsAxisScaleOffset,
		"DCVS_VOLTAGE_VCORNER_SVS":                       CornerSVS, "DCVS_VOLTAGE_VCORNER_NOM_PLUS": CornerNomPlus,
		"DCVS_VOLTAGE_VCORNER_TURBO": CornerTurbo, "DCVS_VOLTAGE_VCORNER_MAX_VOLTAGE_CORNER": CornerMax,
	} {
		assert(name, value)
	}
	for code, dt := range dataTypes {
		family := []string{"INT", "UINT", "FLOAT", "SFIXED_POINT", "UFIXED_POINT", "BOOL"}[code>>8]
		assert(fmt.Sprintf("QNN_DATATYPE_%s_%d", family, dt.Bits()), code)
	}
	for code := range 1 << 16 {
		if name := codeName(code); name != "" {
			assert(name, code)
		}
	}
	for _, compiler := range []string{"x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc"} {
		t.Run(compiler, func(t *testing.T) {
			if _, err := exec.LookPath(compiler); err != nil {
				need.Missing(t, "qnn-headers", err.Error())
			}
			cmd := exec.CommandContext(t.Context(), compiler, "-fsyntax-only", "-I", include, "-x", "c", "-")
			cmd.Stdin = strings.NewReader(source.String())
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
