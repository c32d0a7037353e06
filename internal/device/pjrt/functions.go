package pjrt

import "sync"

// function is an entry of a plugin's table, with the type of its arguments.
type function[Args any] struct {
	slot int
	name string // in pjrt_c_api.h, without the prefix

	frames *sync.Pool
}

// entries names the slots that axle calls.
var entries = map[int]string{}

// invocation is the memory that one call needs.
type invocation[Args any] struct {
	frame[Args]
	native [2]uintptr
}

func entry[Args any](slot int, name string) function[Args] {
	entries[slot] = name
	return function[Args]{slot, name, &sync.Pool{New: func() any { return new(invocation[Args]) }}}
}

// The entries that axle calls.
var (
	errorDestroy                         = entry[handleArgs](0, "Error_Destroy")
	errorMessage                         = entry[textArgs](1, "Error_Message")
	errorGetCode                         = entry[codeArgs](2, "Error_GetCode")
	pluginInitialize                     = entry[struct{}](3, "Plugin_Initialize")
	pluginAttributes                     = entry[attributesArgs](4, "Plugin_Attributes")
	eventDestroy                         = entry[handleArgs](5, "Event_Destroy")
	eventIsReady                         = entry[readyArgs](6, "Event_IsReady")
	eventAwait                           = entry[handleArgs](8, "Event_Await")
	clientCreate                         = entry[createArgs](10, "Client_Create")
	clientDestroy                        = entry[handleArgs](11, "Client_Destroy")
	clientPlatformName                   = entry[textArgs](12, "Client_PlatformName")
	clientPlatformVersion                = entry[textArgs](14, "Client_PlatformVersion")
	clientAddressableDevices             = entry[devicesArgs](16, "Client_AddressableDevices")
	clientCompile                        = entry[compileArgs](20, "Client_Compile")
	clientBufferFromHostBuffer           = entry[uploadArgs](22, "Client_BufferFromHostBuffer")
	deviceDescriptionKind                = entry[textArgs](26, "DeviceDescription_Kind")
	deviceGetDescription                 = entry[queryArgs](29, "Device_GetDescription")
	deviceLocalHardwareID                = entry[codeArgs](31, "Device_LocalHardwareId")
	deviceDefaultMemory                  = entry[queryArgs](33, "Device_DefaultMemory")
	deviceMemoryStats                    = entry[deviceMemoryArgs](34, "Device_MemoryStats")
	executableDestroy                    = entry[handleArgs](40, "Executable_Destroy")
	executableOptimizedProgram           = entry[optimizedArgs](48, "Executable_OptimizedProgram")
	executableSerialize                  = entry[serializeArgs](49, "Executable_Serialize")
	loadedExecutableDestroy              = entry[handleArgs](50, "LoadedExecutable_Destroy")
	loadedExecutableGetExecutable        = entry[queryArgs](51, "LoadedExecutable_GetExecutable")
	loadedExecutableExecute              = entry[executeArgs](55, "LoadedExecutable_Execute")
	executableDeserializeAndLoad         = entry[deserializeArgs](56, "Executable_DeserializeAndLoad")
	bufferDestroy                        = entry[handleArgs](58, "Buffer_Destroy")
	bufferElementType                    = entry[codeArgs](59, "Buffer_ElementType")
	bufferDimensions                     = entry[listArgs](60, "Buffer_Dimensions")
	bufferDynamicDimensionIndices        = entry[listArgs](62, "Buffer_DynamicDimensionIndices")
	bufferGetMemoryLayout                = entry[layoutArgs](63, "Buffer_GetMemoryLayout")
	bufferDevice                         = entry[queryArgs](65, "Buffer_Device")
	bufferMemory                         = entry[queryArgs](66, "Buffer_Memory")
	bufferIsDeleted                      = entry[readyArgs](68, "Buffer_IsDeleted")
	bufferCopyToDevice                   = entry[copyArgs](69, "Buffer_CopyToDevice")
	bufferToHostBuffer                   = entry[downloadArgs](70, "Buffer_ToHostBuffer")
	bufferReadyEvent                     = entry[queryArgs](72, "Buffer_ReadyEvent")
	bufferIncreaseExternalReferenceCount = entry[handleArgs](74, "Buffer_IncreaseExternalReferenceCount")
	bufferDecreaseExternalReferenceCount = entry[handleArgs](75, "Buffer_DecreaseExternalReferenceCount")
	bufferOpaqueDeviceMemoryDataPointer  = entry[queryArgs](76, "Buffer_OpaqueDeviceMemoryDataPointer")
	clientCreateViewOfDeviceBuffer       = entry[viewArgs](93, "Client_CreateViewOfDeviceBuffer")
	executableGetCompiledMemoryStats     = entry[compiledMemoryArgs](96, "Executable_GetCompiledMemoryStats")
	bufferCopyRawToHost                  = entry[rangeArgs](100, "Buffer_CopyRawToHost")
	clientCreateUninitializedBuffer      = entry[blankArgs](112, "Client_CreateUninitializedBuffer")
)
