package pjrt

// function is an entry of a plugin's table, with the type of its arguments.
type function[Args any] struct {
	slot int
	name string // in pjrt_c_api.h, without the prefix
}

// The entries that axle calls.
var (
	errorDestroy                        = function[handleArgs]{0, "Error_Destroy"}
	errorMessage                        = function[textArgs]{1, "Error_Message"}
	errorGetCode                        = function[codeArgs]{2, "Error_GetCode"}
	pluginInitialize                    = function[struct{}]{3, "Plugin_Initialize"}
	pluginAttributes                    = function[attributesArgs]{4, "Plugin_Attributes"}
	eventDestroy                        = function[handleArgs]{5, "Event_Destroy"}
	eventIsReady                        = function[readyArgs]{6, "Event_IsReady"}
	eventAwait                          = function[handleArgs]{8, "Event_Await"}
	clientCreate                        = function[createArgs]{10, "Client_Create"}
	clientDestroy                       = function[handleArgs]{11, "Client_Destroy"}
	clientPlatformName                  = function[textArgs]{12, "Client_PlatformName"}
	clientPlatformVersion               = function[textArgs]{14, "Client_PlatformVersion"}
	clientAddressableDevices            = function[devicesArgs]{16, "Client_AddressableDevices"}
	clientCompile                       = function[compileArgs]{20, "Client_Compile"}
	clientBufferFromHostBuffer          = function[uploadArgs]{22, "Client_BufferFromHostBuffer"}
	deviceDescriptionKind               = function[textArgs]{26, "DeviceDescription_Kind"}
	deviceGetDescription                = function[queryArgs]{29, "Device_GetDescription"}
	deviceMemoryStats                   = function[deviceMemoryArgs]{34, "Device_MemoryStats"}
	executableDestroy                   = function[handleArgs]{40, "Executable_Destroy"}
	executableOptimizedProgram          = function[optimizedArgs]{48, "Executable_OptimizedProgram"}
	executableSerialize                 = function[serializeArgs]{49, "Executable_Serialize"}
	loadedExecutableDestroy             = function[handleArgs]{50, "LoadedExecutable_Destroy"}
	loadedExecutableGetExecutable       = function[queryArgs]{51, "LoadedExecutable_GetExecutable"}
	loadedExecutableExecute             = function[executeArgs]{55, "LoadedExecutable_Execute"}
	executableDeserializeAndLoad        = function[deserializeArgs]{56, "Executable_DeserializeAndLoad"}
	bufferDestroy                       = function[handleArgs]{58, "Buffer_Destroy"}
	bufferCopyToDevice                  = function[copyArgs]{69, "Buffer_CopyToDevice"}
	bufferToHostBuffer                  = function[downloadArgs]{70, "Buffer_ToHostBuffer"}
	bufferReadyEvent                    = function[queryArgs]{72, "Buffer_ReadyEvent"}
	bufferOpaqueDeviceMemoryDataPointer = function[queryArgs]{76, "Buffer_OpaqueDeviceMemoryDataPointer"}
	executableGetCompiledMemoryStats    = function[compiledMemoryArgs]{96, "Executable_GetCompiledMemoryStats"}
	bufferCopyRawToHost                 = function[rangeArgs]{100, "Buffer_CopyRawToHost"}
)
