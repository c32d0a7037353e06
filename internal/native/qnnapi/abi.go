// Package qnnapi binds the C interface of Qualcomm's QNN libraries. It keeps no lifetimes: package qnn does.
package qnnapi

import "unsafe"

// The structures below follow QNN's headers, and are the same on amd64 and arm64; abi_test.go checks that.
// Where a later version only appends fields, one declaration serves for all.

type version struct{ major, minor, patch uint32 }

// provider is the start of a QnnInterface_t, whose table grows with the minor version.
type provider struct {
	backendID uint32
	_         *byte
	core, _   version
	table     [backendSlots]uintptr
}

// systemProvider is the start of a QnnSystemInterface_t.
type systemProvider struct {
	_     uint32
	_     *byte
	api   version
	table [systemSlots]uintptr
}

// function is a slot in a provider's table.
type function struct {
	slot int
	name string
}

const backendSlots, systemSlots = 44, 4

var (
	propertyHasCapability   = function{0, "propertyHasCapability"}
	backendCreate           = function{1, "backendCreate"}
	backendGetBuildID       = function{4, "backendGetBuildId"}
	backendFree             = function{8, "backendFree"}
	contextCreateFromBinary = function{13, "contextCreateFromBinary"}
	contextFree             = function{14, "contextFree"}
	graphRetrieve           = function{20, "graphRetrieve"}
	graphExecute            = function{21, "graphExecute"}
	logCreate               = function{25, "logCreate"}
	logSetLogLevel          = function{26, "logSetLogLevel"}
	deviceGetInfrastructure = function{39, "deviceGetInfrastructure"}
	deviceCreate            = function{40, "deviceCreate"}
	deviceFree              = function{43, "deviceFree"}

	systemContextCreate        = function{0, "systemContextCreate"}
	systemContextGetBinaryInfo = function{1, "systemContextGetBinaryInfo"}
	systemContextGetMetaData   = function{2, "systemContextGetMetaData"}
	systemContextFree          = function{3, "systemContextFree"}

	createPowerConfigID  = function{0, "createPowerConfigId"}
	destroyPowerConfigID = function{1, "destroyPowerConfigId"}
	setPowerConfig       = function{2, "setPowerConfig"}
)

const (
	propertyDevice = 1501
	undefined      = 0x7fffffff // the last value of most enumerations
	defined        = 1
	denseFormat    = 0
	rawMemory      = 0
)

// tensor is a Qnn_Tensor_t.
type tensor struct {
	version                uint32
	_                      uint32
	id                     uint32
	name                   *byte
	kind, format, dataType uint32
	quantization           quantizeParams
	rank                   uint32
	dimensions             *uint32
	memoryType             uint32
	data                   unsafe.Pointer
	dataSize               uint32

	dynamic *uint8 // from version 2
	_       [4]uint32
}

type quantizeParams struct {
	definition, encoding uint32
	union                [4]uint64 // one of the four structures below
}

const (
	encodingScaleOffset = iota
	encodingAxisScaleOffset
	encodingBitsScaleOffset
	encodingBitsAxisScaleOffset
)

type scaleOffset struct {
	scale  float32
	offset int32
}

type axisScaleOffset struct {
	axis  int32
	count uint32
	pairs *scaleOffset
}

type bitsScaleOffset struct {
	bits uint32
	scaleOffset
}

type bitsAxisScaleOffset struct {
	bits    uint32
	axis    int32
	count   uint32
	scales  *float32
	offsets *int32 // nil if all are zero
}

// list is a count and the array that follows it.
type list[T any] struct {
	count uint32
	first *T
}

func (l list[T]) items() []T { return view(l.first, l.count) }

func view[T any](first *T, count uint32) []T {
	if first == nil {
		return nil
	}
	return unsafe.Slice(first, count)
}

// graphInfo is a QnnSystemContext_GraphInfo_t of version 1 to 3.
type graphInfo struct {
	version         uint32
	name            *byte
	inputs, outputs list[tensor]
	_               [5]uint64
}

// binaryInfo is how a QnnSystemContext_BinaryInfo_t starts in every version.
type binaryInfo struct {
	version    uint32
	_          uint32
	backendID  uint32
	buildID    *byte
	core, _    version
	socVersion *byte
}

// binaryInfoV1 is also the start of version 2.
type binaryInfoV1 struct {
	binaryInfo
	_      [8]uint64
	graphs list[graphInfo]
}

type binaryInfoV3 struct {
	binaryInfo
	_            [5]uint64
	graphs       list[graphInfo]
	_            uintptr
	metadataSize uint32
	metadata     *htpMetadata // if the binary is for HTP
	socModel     uint32
}

// htpMetadata is a QnnHtpSystemContext_ContextBlobInfo_t.
type htpMetadata struct{ version, architecture uint32 }

// htpInfrastructure is a QnnHtpDevice_Infrastructure_t.
type htpInfrastructure struct {
	kind  uint32 // 0: performance
	table [4]uintptr
}

// powerConfig is a QnnHtpPerfInfrastructure_PowerConfig_t that holds the option DCVS_V3.
type powerConfig struct {
	option, id                    uint32
	setScaling, scaling, mode     uint32
	setSleepLatency, sleepLatency uint32
	_                             [2]uint32
	bus, core                     corners
}

type corners struct{ set, least, target, most uint32 }
