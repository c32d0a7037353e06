// Package cu binds the part of the CUDA driver API that axle needs. It loads only the driver's own library, and no toolkit.
package cu

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// MinVersion is the oldest driver API that has all the functions, as 1000*major + 10*minor. Release 525 of the driver has it.
const MinVersion = 12000

// edgeDataVersion is the first in which a graph can have programmatic dependencies.
const edgeDataVersion = 12030

// function is one of the driver's.
type function int

const (
	getErrorName function = iota
	initialise
	driverGetVersion
	deviceGetCount
	deviceGet
	deviceGetName
	deviceGetUUID
	deviceGetAttribute
	deviceTotalMem
	deviceGetDefaultMemPool
	primaryCtxRetain
	primaryCtxRelease
	ctxSetCurrent
	ctxPushCurrent
	ctxPopCurrent
	memAllocAsync
	memFreeAsync
	memPoolTrimTo
	memHostAlloc
	memFreeHost
	memcpyHtoDAsync
	memcpyDtoHAsync
	memcpyDtoDAsync
	memsetD8Async
	streamCreate
	streamDestroy
	streamSynchronize
	streamQuery
	streamWaitEvent
	eventCreate
	eventDestroy
	eventRecord
	eventQuery
	eventElapsedTime
	libraryLoadData
	libraryGetModule
	libraryUnload
	moduleGetFunction
	funcGetAttribute
	funcSetAttribute
	tensorMapEncodeTiled
	launchKernelEx
	graphCreate
	graphDestroy
	graphAddKernelNode
	graphInstantiate
	graphLaunch
	graphExecKernelNodeSetParams
	graphExecDestroy
	graphAddDependencies // only from edgeDataVersion on
	functionCount
)

// symbols names each function in the version whose signature is used here. A driver keeps exporting all earlier ones.
var symbols = [functionCount]string{
	getErrorName:                 "cuGetErrorName",
	initialise:                   "cuInit",
	driverGetVersion:             "cuDriverGetVersion",
	deviceGetCount:               "cuDeviceGetCount",
	deviceGet:                    "cuDeviceGet",
	deviceGetName:                "cuDeviceGetName",
	deviceGetUUID:                "cuDeviceGetUuid_v2",
	deviceGetAttribute:           "cuDeviceGetAttribute",
	deviceTotalMem:               "cuDeviceTotalMem_v2",
	deviceGetDefaultMemPool:      "cuDeviceGetDefaultMemPool",
	primaryCtxRetain:             "cuDevicePrimaryCtxRetain",
	primaryCtxRelease:            "cuDevicePrimaryCtxRelease_v2",
	ctxSetCurrent:                "cuCtxSetCurrent",
	ctxPushCurrent:               "cuCtxPushCurrent_v2",
	ctxPopCurrent:                "cuCtxPopCurrent_v2",
	memAllocAsync:                "cuMemAllocAsync",
	memFreeAsync:                 "cuMemFreeAsync",
	memPoolTrimTo:                "cuMemPoolTrimTo",
	memHostAlloc:                 "cuMemHostAlloc",
	memFreeHost:                  "cuMemFreeHost",
	memcpyHtoDAsync:              "cuMemcpyHtoDAsync_v2",
	memcpyDtoHAsync:              "cuMemcpyDtoHAsync_v2",
	memcpyDtoDAsync:              "cuMemcpyDtoDAsync_v2",
	memsetD8Async:                "cuMemsetD8Async",
	streamCreate:                 "cuStreamCreate",
	streamDestroy:                "cuStreamDestroy_v2",
	streamSynchronize:            "cuStreamSynchronize",
	streamQuery:                  "cuStreamQuery",
	streamWaitEvent:              "cuStreamWaitEvent",
	eventCreate:                  "cuEventCreate",
	eventDestroy:                 "cuEventDestroy_v2",
	eventRecord:                  "cuEventRecord",
	eventQuery:                   "cuEventQuery",
	eventElapsedTime:             "cuEventElapsedTime",
	libraryLoadData:              "cuLibraryLoadData",
	libraryGetModule:             "cuLibraryGetModule",
	libraryUnload:                "cuLibraryUnload",
	moduleGetFunction:            "cuModuleGetFunction",
	funcGetAttribute:             "cuFuncGetAttribute",
	funcSetAttribute:             "cuFuncSetAttribute",
	tensorMapEncodeTiled:         "cuTensorMapEncodeTiled",
	launchKernelEx:               "cuLaunchKernelEx",
	graphCreate:                  "cuGraphCreate",
	graphDestroy:                 "cuGraphDestroy",
	graphAddKernelNode:           "cuGraphAddKernelNode_v2",
	graphInstantiate:             "cuGraphInstantiateWithFlags",
	graphExecKernelNodeSetParams: "cuGraphExecKernelNodeSetParams_v2",
	graphLaunch:                  "cuGraphLaunch",
	graphExecDestroy:             "cuGraphExecDestroy",
	graphAddDependencies:         "cuGraphAddDependencies_v2",
}

// Symbols names the functions that a driver is asked for.
func Symbols() []string { return slices.Clone(symbols[:]) }

// Driver is the loaded and initialised library.
type Driver struct {
	Version int
	Devices []Device

	// Faults, which only tests set, is asked before each call. Unless it says Success, the call fails with its code.
	Faults atomic.Pointer[func(name string) Code]

	functions [functionCount]uintptr
}

const (
	getDriver    = "install NVIDIA's driver, release 525 or later; start a container with --gpus all"
	updateDriver = "update NVIDIA's driver to release 525 or later"
	matchDriver  = "reboot after updating the driver, and take any cuda-compat folder off the library path"
)

// Load returns the driver. It fails with ErrUnavailable, also if there is no GPU.
var Load = sync.OnceValues(func() (*Driver, error) {
	search := native.Search{What: "CUDA driver", Names: []string{"libcuda.so.1"}, Dirs: []string{"/usr/lib/wsl/lib"}, Install: getDriver}
	if runtime.GOOS == "windows" {
		search.Names, search.Dirs = []string{"nvcuda.dll"}, nil
	}
	return LoadFrom(search)
})

// LoadFrom is Load for the library that a search finds.
func LoadFrom(search native.Search) (d *Driver, err error) {
	library, err := search.Load()
	if err != nil {
		return nil, err
	}
	d = new(Driver)
	for f, name := range symbols {
		d.functions[f] = library.Symbol(name)
	}
	if absent := slices.Index(d.functions[:graphAddDependencies], 0); absent >= 0 {
		return nil, fault.New(fault.ErrUnavailable, "%s has no %s; %s", library.Path, symbols[absent], updateDriver)
	}
	native.Guard(func() { err = d.start() })
	var failure *Error
	switch {
	case err == nil:
		return d, nil
	case !errors.As(err, &failure):
		return nil, err
	case failure.Code == errorStubLibrary:
		return nil, fault.New(fault.ErrUnavailable, "%s is the CUDA toolkit's stub; take it off the library path, and %s", library.Path, getDriver)
	case failure.Code == errorSystemDriverMismatch || failure.Code == errorCompatNotSupported:
		return nil, fault.New(fault.ErrUnavailable, "%s does not match the kernel's NVIDIA module (%s); %s", library.Path, err.Error(), matchDriver)
	case failure.Code == errorNoDevice:
		return nil, fault.New(fault.ErrUnavailable, "the CUDA driver finds no GPU; check nvidia-smi and $CUDA_VISIBLE_DEVICES")
	}
	return nil, fault.New(fault.ErrUnavailable, "the CUDA driver does not start (%s); check nvidia-smi", err.Error())
}

func (d *Driver) start() error {
	var version, count int32
	if err := d.call(initialise, 0); err != nil {
		return err
	}
	err := cmp.Or(d.call(driverGetVersion, uintptr(unsafe.Pointer(&version))), d.call(deviceGetCount, uintptr(unsafe.Pointer(&count))))
	d.Version = int(version)
	switch {
	case err != nil:
		return err
	case d.Version < MinVersion:
		return fault.New(fault.ErrUnavailable, "the driver has %s; %s", d, updateDriver)
	case count == 0:
		return &Error{Code: errorNoDevice}
	}
	for i := range uintptr(count) {
		device, err := d.describe(i)
		device.Problem = err
		d.Devices = append(d.Devices, device)
	}
	return nil
}

func (d *Driver) String() string { return fmt.Sprintf("CUDA %d.%d", d.Version/1000, d.Version%1000/10) }

// HasEarlyLaunch reports whether launches and graphs may be asked for programmatic dependent launch.
func (d *Driver) HasEarlyLaunch() bool {
	return d.Version >= edgeDataVersion && d.functions[graphAddDependencies] != 0
}

// call is native.Call for a function that returns a CUresult.
//
//go:uintptrescapes
func (d *Driver) call(f function, args ...uintptr) error {
	code := Success
	if inject := d.Faults.Load(); inject != nil {
		code = (*inject)(symbols[f])
	}
	if code == Success {
		code = Code(native.Call(d.functions[f], args...))
	}
	if code != Success {
		return d.newError(f, code)
	}
	return nil
}
