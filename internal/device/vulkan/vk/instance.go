// Package vk binds the part of Vulkan 1.2 that compute needs: one queue, buffers reached by address, pipelines
// with push constants alone, and a timeline semaphore. It holds no policy, and no locks: Vulkan's own rules on
// what may run at once are the caller's to keep.
package vk

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// Version packs a version as Vulkan and Mesa do.
func Version(major, minor uint32) uint32 { return major<<22 | minor<<12 }

// Instance is the connection to the loader.
type Instance struct {
	Devices    []*PhysicalDevice // at least one
	Validating bool              // the validation layers are on, and Complaints hears them
	Faults     Faults            // for each device that is opened from now on without its own

	table
	handle       uintptr
	layerRelease uint32
}

var process struct {
	sync.Mutex
	instance *Instance
}

// Load returns the process's one instance. It is never destroyed, because that unloads the drivers,
// and loading them again takes up to half a second. Load fails with ErrUnavailable.
func Load() (*Instance, error) {
	process.Lock()
	defer process.Unlock()
	if process.instance != nil {
		return process.instance, nil
	}
	search, getDriver := platform()
	loader, err := search.Load()
	if err != nil {
		return nil, err
	}
	var lookup uintptr
	if err := loader.Resolve(map[string]*uintptr{"vkGetInstanceProcAddr": &lookup}); err != nil {
		return nil, err
	}
	in := &Instance{}
	native.Guard(func() { err = in.create(lookup) })
	if err != nil {
		return nil, fault.New(fault.ErrUnavailable, "%s found no working Vulkan driver (%s); %s",
			loader.Path, err.Error(), getDriver)
	}
	process.instance = in
	return in, nil
}

// platform says where this system keeps its loader, and how to get a driver for it.
func platform() (loader native.Search, getDriver string) {
	loader.What = "Vulkan loader"
	switch runtime.GOOS {
	case "windows":
		getDriver = "install the graphics driver from the GPU's maker"
		loader.Names, loader.Install = []string{"vulkan-1.dll"}, getDriver
	case "darwin":
		getDriver = `install one with "brew install molten-vk"`
		loader.Names = []string{"libvulkan.1.dylib", "libMoltenVK.dylib"}
		loader.Dirs = []string{"/opt/homebrew/lib", "/usr/local/lib"}
		loader.Install = `install one with "brew install vulkan-loader molten-vk"`
	default:
		getDriver = `install NVIDIA's (in a container, set NVIDIA_DRIVER_CAPABILITIES=all), ` +
			`or for AMD and Intel "apt install mesa-vulkan-drivers"`
		loader.Names = []string{"libvulkan.so.1", "libvulkan.so"}
		loader.Install = `install one with "apt install libvulkan1" or "dnf install vulkan-loader"`
	}
	return loader, getDriver
}

func (in *Instance) create(lookup uintptr) error {
	in.resolve(lookup, 0, createInstance, destroyInstance)
	offered, err := extensionNames(func(count *uint32, items *extensionProperties) (Result, error) {
		return in.status(enumerateInstanceExtensionProperties, 0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	if err != nil {
		return err
	}
	info := instanceCreateInfo{
		header: header{sType: typeInstanceCreateInfo},
		applicationInfo: &applicationInfo{
			header: header{sType: typeApplicationInfo}, engineName: native.CString("axle"), apiVersion: Version(1, 3),
		},
	}
	var extensions []string
	// The loader hides MoltenVK from a program that does not ask for it.
	if name := "VK_KHR_portability_enumeration"; slices.Contains(offered, name) {
		extensions = append(extensions, name)
		info.flags |= instanceCreateEnumeratePortability
	}
	in.findValidation()
	if in.Validating {
		extensions = append(extensions, "VK_EXT_debug_utils", "VK_EXT_validation_features")
		info.next = unsafe.Pointer(synchronisationChecks())
	}
	info.enabledExtensionCount, info.enabledExtensionNames = cStrings(extensions)
	if err := in.try(createInstance, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&in.handle))); err != nil {
		return err
	}
	in.resolve(lookup, in.handle, destroyInstance, destroyDevice)
	if err = in.findDevices(); err == nil && in.Validating {
		err = in.listen()
	}
	if err != nil {
		in.call(destroyInstance, in.handle, 0)
	}
	return err
}

func (in *Instance) findDevices() error {
	handles, err := enumerate(0, func(count *uint32, items *uintptr) (Result, error) {
		return in.status(enumeratePhysicalDevices, in.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	if err != nil {
		return err
	}
	if len(handles) == 0 {
		return errors.New("no driver has a device")
	}
	for _, handle := range handles {
		p := &PhysicalDevice{instance: in, handle: handle}
		if err := p.describe(); err != nil {
			p.Problem = fmt.Errorf("%s: %w", Text(p.Properties.DeviceName[:]), err)
		}
		in.Devices = append(in.Devices, p)
	}
	return nil
}

func extensionNames(get func(*uint32, *extensionProperties) (Result, error)) ([]string, error) {
	list, err := enumerate(extensionProperties{}, get)
	names := make([]string, len(list))
	for i := range list {
		names[i] = Text(list[i].extensionName[:])
	}
	return names, err
}
