package vk

import (
	"errors"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/axle/axle/internal/native"
)

// ValidationLayer is the name by which $VK_INSTANCE_LAYERS turns the validation layers on.
const ValidationLayer = "VK_LAYER_KHRONOS_validation"

// The releases of the specification that brought extensions which axle uses.
const (
	matrixRelease   = 255
	bfloat16Release = 311
)

// layersKnow reports whether an extension can be used: validation layers reject one that is newer than they are.
func (in *Instance) layersKnow(release uint32) bool {
	return !in.Validating || in.layerRelease >= release
}

func (in *Instance) findValidation() {
	if !strings.Contains(os.Getenv("VK_INSTANCE_LAYERS"), ValidationLayer) {
		return
	}
	layers, _ := enumerate(layerProperties{}, func(count *uint32, items *layerProperties) (Result, error) {
		return in.status(enumerateInstanceLayerProperties, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	for _, l := range layers {
		if Text(l.layerName[:]) == ValidationLayer {
			in.Validating, in.layerRelease = true, l.specVersion&0xfff
			return
		}
	}
}

func synchronisationChecks() *validationFeatures {
	return &validationFeatures{
		header:                        header{sType: typeValidationFeatures},
		enabledValidationFeatureCount: 1,
		enabledValidationFeatures:     new(uint32(validationFeatureEnableSynchronizationValidation)),
	}
}

// maxComplaints is how many messages are kept. Later ones mostly follow from the first.
const maxComplaints = 8

// notOurs marks a warning about what the loader or another layer does while a device is created.
const notOurs = "pName is trying to grab vkGetPhysicalDevice"

var complaints struct {
	sync.Mutex
	messages []error
}

var onComplaint = sync.OnceValue(func() uintptr {
	return native.Callback(func(_, _ uintptr, data *debugUtilsMessengerCallbackData, _ uintptr) uintptr {
		message := native.GoString(data.message)
		if strings.Contains(message, notOurs) {
			return 0
		}
		complaints.Lock()
		defer complaints.Unlock()
		if len(complaints.messages) < maxComplaints {
			complaints.messages = append(complaints.messages, errors.New(message))
		}
		return 0
	})
})

func (in *Instance) listen() error {
	info := debugUtilsMessengerCreateInfo{
		header:          header{sType: typeDebugUtilsMessengerCreateInfo},
		messageSeverity: debugUtilsMessageSeverityWarning | debugUtilsMessageSeverityError,
		messageType:     debugUtilsMessageTypeValidation,
		userCallback:    onComplaint(),
	}
	var messenger uintptr
	return in.try(createDebugUtilsMessenger, in.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&messenger)))
}

// Complaints returns what the validation layers have said since it was last called, or nil.
func (in *Instance) Complaints() error {
	if !in.Validating {
		return nil
	}
	complaints.Lock()
	defer complaints.Unlock()
	err := errors.Join(complaints.messages...)
	complaints.messages = nil
	return err
}
