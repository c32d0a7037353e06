package dlpack

import (
	"fmt"
	"structs"
)

// DeviceType is C's DLDeviceType. Values without a name here pass through unchanged.
type DeviceType int32

// The common types of device.
const (
	CPU         DeviceType = 1
	CUDA        DeviceType = 2
	CUDAHost    DeviceType = 3
	OpenCL      DeviceType = 4
	Vulkan      DeviceType = 7
	Metal       DeviceType = 8
	ROCm        DeviceType = 10
	ROCmHost    DeviceType = 11
	CUDAManaged DeviceType = 13
	OneAPI      DeviceType = 14
	WebGPU      DeviceType = 15
	Hexagon     DeviceType = 16
)

var deviceNames = map[DeviceType]string{
	CPU: "cpu", CUDA: "cuda", CUDAHost: "cuda_host", OpenCL: "opencl", Vulkan: "vulkan", Metal: "metal", ROCm: "rocm",
	ROCmHost: "rocm_host", CUDAManaged: "cuda_managed", OneAPI: "oneapi", WebGPU: "webgpu", Hexagon: "hexagon",
}

// String names the type, as in "cuda".
func (t DeviceType) String() string {
	if name, ok := deviceNames[t]; ok {
		return name
	}
	return fmt.Sprintf("device%d", int32(t))
}

// Device is C's DLDevice.
type Device struct {
	_ structs.HostLayout

	Type DeviceType
	ID   int32
}

// Host is the CPU.
var Host = Device{Type: CPU}

// String gives the type and the ID, as in "cuda:1".
func (d Device) String() string { return fmt.Sprintf("%v:%d", d.Type, d.ID) }

// IsHost reports whether the device's memory is ordinary or page-locked memory of the host.
func (d Device) IsHost() bool { return d.Type == CPU || d.Type == CUDAHost || d.Type == ROCmHost }
