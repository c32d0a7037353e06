package qnnapi

import (
	"fmt"
	"strings"

	"github.com/axle/axle/internal/fault"
)

// Error is a failure that QNN reported.
type Error struct {
	_ struct{}

	Function string   // such as "graphExecute"
	Code     int      // such as 6000
	Name     string   // such as "QNN_GRAPH_ERROR_INVALID_ARGUMENT"; empty for a code that is not known
	Advice   string   // the likely cause and cure, for the common codes
	Log      []string // the errors that the library logged during the call
}

func (e *Error) Error() string {
	text := fmt.Sprintf("QNN's %s failed with error %d", e.Function, e.Code)
	if e.Name != "" {
		text += " (" + e.Name + ")"
	}
	if e.Advice != "" {
		text += ": " + e.Advice
	}
	if len(e.Log) > 0 {
		text += "; its log says: " + strings.Join(e.Log, "; ")
	}
	return text
}

// Unwrap returns the kind of error of package axle that the code stands for, or nil.
func (e *Error) Unwrap() error { return kinds[e.Code] }

// check turns what a function returned into an error.
func check(f function, result uintptr, log []string) error {
	code := int(uint16(result)) // the rest is the back end's own
	if code == 0 {
		return nil
	}
	return &Error{Function: f.name, Code: code, Name: codeName(code), Advice: advice[code], Log: log}
}

const codeNotSupported = 1000

var kinds = map[int]error{
	codeNotSupported: fault.ErrUnsupported, 4003: fault.ErrUnsupported,
	1002: fault.ErrOutOfMemory, 13005: fault.ErrOutOfMemory,
	1007: fault.ErrDeviceLost, 1011: fault.ErrDeviceLost,
	1006: fault.ErrUnavailable, 1008: fault.ErrUnavailable, 1009: fault.ErrUnavailable,
	4000: fault.ErrUnavailable, 14001: fault.ErrUnavailable, 14002: fault.ErrUnavailable,
}

const (
	adviseRebuild = "the binary was probably built with a newer SDK or for another chip; " +
		"use the libraries of the SDK that built it, or build it again for this chip"
	adviseSkeleton = "the NPU's own library (libQnnHtpV*Skel.so) was probably not found, or is from another SDK; " +
		"set ADSP_LIBRARY_PATH to the SDK's lib/hexagon-v*/unsigned for this chip"
	adviseDamaged = "this is not a whole context binary; check that it is the .bin file, and was copied in full"
	adviseRestart = "the NPU restarted; close the runtime and open another"
)

var advice = map[int]string{
	1002: "there is too little memory; close other contexts, or split the model into smaller ones",
	1006: "this SDK does not know this chip; use a newer one",
	1007: adviseRestart, 1011: adviseRestart,
	1008: adviseSkeleton, 1009: adviseSkeleton, 14001: adviseSkeleton,
	4000:  "this back end probably has no hardware or driver here",
	14002: "the NPU cannot be reached; on Linux, check that this user may open /dev/fastrpc-cdsp",
	5000:  adviseRebuild, 5004: adviseRebuild, 5005: adviseRebuild, 5008: adviseRebuild,
	30001: adviseDamaged, 30002: adviseDamaged, 30010: adviseDamaged,
}

// codeNames lists runs of consecutive codes. A dash is a gap.
var codeNames = []struct {
	first        int
	group, names string
}{
	{1000, "COMMON", `NOT_SUPPORTED - MEM_ALLOC SYSTEM INVALID_ARGUMENT OPERATION_NOT_PERMITTED PLATFORM_NOT_SUPPORTED
		SYSTEM_COMMUNICATION INCOMPATIBLE_BINARIES LOADING_BINARIES RESOURCE_UNAVAILABLE SYSTEM_COMMUNICATION_FATAL`},
	{1100, "COMMON", "GENERAL"},
	{4000, "BACKEND", `CANNOT_INITIALIZE - TERMINATE_FAILED NOT_SUPPORTED INVALID_ARGUMENT OP_PACKAGE_NOT_FOUND
		OP_PACKAGE_IF_PROVIDER_NOT_FOUND OP_PACKAGE_REGISTRATION_FAILED OP_PACKAGE_UNSUPPORTED_VERSION
		OP_PACKAGE_DUPLICATE INCONSISTENT_CONFIG INVALID_HANDLE INVALID_CONFIG`},
	{5000, "CONTEXT", `INVALID_ARGUMENT CTX_DOES_NOT_EXIST INVALID_HANDLE NOT_FINALIZED BINARY_VERSION CREATE_FROM_BINARY
		GET_BINARY_SIZE_FAILED GET_BINARY_FAILED BINARY_CONFIGURATION SET_PROFILE INVALID_CONFIG BINARY_SUBOPTIMAL
		ABORTED TIMED_OUT`},
	{6000, "GRAPH", "INVALID_ARGUMENT INVALID_HANDLE GRAPH_DOES_NOT_EXIST INVALID_NAME INVALID_TENSOR INVALID_OP_CONFIG"},
	{6020, "GRAPH", "CREATE_FAILED OPTIMIZATION_FAILED FINALIZE_FAILED GRAPH_NOT_FINALIZED GRAPH_FINALIZED"},
	{6030, "GRAPH", `SIGNAL_IN_USE ABORTED PROFILE_IN_USE TIMED_OUT SUBGRAPH DISABLED DYNAMIC_TENSOR_SHAPE
		TENSOR_SPARSITY EARLY_TERMINATION INVALID_CONTEXT`},
	{7001, "TENSOR", "INVALID_HANDLE DOES_NOT_EXIST ALREADY_EXISTS INVALID_TENSOR_PARAM UNSUPPORTED_TENSOR_PARAM"},
	{11002, "LOG", "INITIALIZATION INVALID_ARGUMENT INVALID_HANDLE"},
	{13000, "HTP_PERF_INFRASTRUCTURE", "INVALID_HANDLE_PTR INVALID_INPUT UNSUPPORTED_CONFIG TRANSPORT UNSUPPORTED MEM_ALLOC FAILED"},
	{14000, "DEVICE", "INVALID_HANDLE INVALID_CONFIG HARDWARE_UNAVAILABLE ASSOCIATED_TO_CONTEXT"},
	{30000, "SYSTEM_CONTEXT", "INVALID_HANDLE INVALID_ARGUMENT OPERATION_FAILED"},
	{30010, "SYSTEM_CONTEXT", "MALFORMED_BINARY"},
}

func codeName(code int) string {
	for _, run := range codeNames {
		names := strings.Fields(run.names)
		if i := code - run.first; i >= 0 && i < len(names) && names[i] != "-" {
			return "QNN_" + run.group + "_ERROR_" + names[i]
		}
	}
	return ""
}
