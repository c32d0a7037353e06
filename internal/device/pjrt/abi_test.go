package pjrt

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/testing/cc"
)

// layout asserts, in C, that the named fields of Args lie where cFields do, and that the sizes agree.
func layout[Args any](cName string, start uintptr, cFields ...string) string {
	args := reflect.TypeFor[Args]()
	var text string
	for field := range args.Fields() {
		if field.Name == "_" {
			continue
		}
		text += fmt.Sprintf("_Static_assert(offsetof(%s, %s) == %d, %q);\n", cName, cFields[0], start+field.Offset, field.Name)
		cFields = cFields[1:]
	}
	return text + fmt.Sprintf("_Static_assert(sizeof(%s) == %d, \"size\");\n", cName, start+args.Size())
}

func (f function[Args]) check(cFields ...string) string {
	offset := unsafe.Sizeof(table{}) + uintptr(f.slot)*unsafe.Sizeof(uintptr(0))
	return fmt.Sprintf("_Static_assert(offsetof(PJRT_Api, PJRT_%s) == %d, \"slot\");\n", f.name, offset) +
		layout[Args]("PJRT_"+f.name+"_Args", unsafe.Sizeof(header{}), cFields...)
}

func TestStructuresMatchTheHeader(t *testing.T) {
	plugin := open(t, 0, config()).client.path
	start := unsafe.Sizeof(header{})
	checks := []string{
		`#include "pjrt_c_api.h"` + "\n",
		errorDestroy.check("error"), errorMessage.check("error", "message"), errorGetCode.check("error", "code"),
		pluginInitialize.check(), pluginAttributes.check("attributes"),
		eventDestroy.check("event"), eventIsReady.check("event", "is_ready"), eventAwait.check("event"),
		clientCreate.check("create_options", "client"), clientDestroy.check("client"),
		clientPlatformName.check("client", "platform_name"), clientPlatformVersion.check("client", "platform_version"),
		clientAddressableDevices.check("client", "addressable_devices"),
		clientCompile.check("client", "program", "compile_options", "executable"),
		clientBufferFromHostBuffer.check("client", "data", "type", "dims", "device", "done_with_host_buffer", "buffer"),
		deviceDescriptionKind.check("device_description", "device_kind"), deviceGetDescription.check("device", "device_description"),
		deviceMemoryStats.check("device", "bytes_limit", "bytes_limit_is_set"),
		executableDestroy.check("executable"), executableOptimizedProgram.check("executable", "program"),
		executableSerialize.check("executable", "serialized_bytes", "serialized_executable", "serialized_executable_deleter"),
		executableDeserializeAndLoad.check("client", "serialized_executable", "loaded_executable"),
		executableGetCompiledMemoryStats.check("executable", "temp_size_in_bytes"),
		loadedExecutableDestroy.check("executable"), loadedExecutableGetExecutable.check("loaded_executable", "executable"),
		loadedExecutableExecute.check("executable", "options", "argument_lists", "num_devices", "num_args", "output_lists",
			"device_complete_events", "execute_device"),
		bufferDestroy.check("buffer"), bufferCopyToDevice.check("buffer", "dst_device", "dst_buffer"),
		bufferToHostBuffer.check("src", "host_layout", "dst", "event"), bufferReadyEvent.check("buffer", "event"),
		bufferOpaqueDeviceMemoryDataPointer.check("buffer", "device_memory_ptr"),
		bufferIncreaseExternalReferenceCount.check("buffer"), bufferDecreaseExternalReferenceCount.check("buffer"),
		bufferCopyRawToHost.check("buffer", "dst", "offset", "transfer_size", "event"),
		clientCreateUninitializedBuffer.check("client", "shape_dims", "shape_element_type", "device", "buffer"),
		deviceLocalHardwareID.check("device", "local_hardware_id"), deviceDefaultMemory.check("device", "memory"),
		bufferElementType.check("buffer", "type"), bufferDimensions.check("buffer", "dims"),
		bufferDynamicDimensionIndices.check("buffer", "dynamic_dim_indices"), bufferIsDeleted.check("buffer", "is_deleted"),
		bufferGetMemoryLayout.check("buffer", "layout.tiled.minor_to_major", "layout.tiled.num_tiles", "layout.type"),
		bufferDevice.check("buffer", "device"), bufferMemory.check("buffer", "memory"),
		clientCreateViewOfDeviceBuffer.check("client", "device_buffer_ptr", "dims", "element_type", "device", "on_delete_callback",
			"stream", "buffer", "memory"),
		layout[programArgs]("PJRT_Program", start, "code", "format"),
		layout[executeOptions]("PJRT_ExecuteOptions", start, "non_donatable_input_indices"),
		layout[tiledLayout]("PJRT_Buffer_MemoryLayout", start, "tiled", "tiled.minor_to_major"),
		layout[namedValue]("PJRT_NamedValue", 0, "struct_size", "name", "type", "int64_value", "value_size"),
		layout[extension]("PJRT_Extension_Base", 0, "type", "next"),
	}
	constants := map[string]int{
		"PJRT_API_MINOR": headerMinor, "PJRT_Extension_Type_Gpu_Custom_Call": gpuCustomCalls,
		"PJRT_Extension_Type_Stream": streams, "PJRT_Buffer_MemoryLayout_Type_Tiled": 0,
		"PJRT_Error_Code_RESOURCE_EXHAUSTED": resourceExhausted, "PJRT_Error_Code_UNIMPLEMENTED": unimplemented,
		"PJRT_NamedValue_kString": stringValue, "PJRT_NamedValue_kInt64": intValue, "PJRT_NamedValue_kInt64List": intListValue,
		"PJRT_NamedValue_kFloat": floatValue, "PJRT_NamedValue_kBool": boolValue,
	}
	spelling := strings.NewReplacer("bool", "PRED", "bfloat", "BF", "float", "F", "uint", "U", "int", "S")
	for dt, code := range bufferTypes {
		constants["PJRT_Buffer_Type_"+spelling.Replace(dt.String())] = int(code)
	}
	for name, value := range constants {
		checks = append(checks, fmt.Sprintf("_Static_assert(%s == %d, \"value\");\n", name, value))
	}
	cc.Check(t, strings.Join(checks, ""), "-I", filepath.Join(filepath.Dir(plugin), "include"))
}

func TestOlderAndNewerPlugins(t *testing.T) {
	d := open(t, 0, config())
	older := *d.client.plugin
	older.functions = older.functions[:bufferCopyRawToHost.slot]
	if _, err := bufferCopyRawToHost.call(&older, rangeArgs{}); err == nil || !strings.Contains(err.Error(), "PJRT_Buffer_CopyRawToHost") {
		t.Errorf("a function past the table's end: %v", err)
	}

	newer := *d.client.plugin
	newer.minor = headerMinor + 1
	if f := newFrame(&newer, textArgs{}); f.size != unsafe.Sizeof(*f) {
		t.Errorf("a newer plugin is offered %d bytes of %d", f.size, unsafe.Sizeof(*f))
	}
	if name, _ := newer.text(clientPlatformName, d.client.handle); name != d.client.platform {
		t.Errorf("with padded arguments the platform is %q", name)
	}

	flags := append(compilerFlags(d.client.platform, d.client.gpu, true), flag{"xla_no_such_flag", true})
	if _, err := d.compile([]byte("func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"), slices.Clone(flags)); err != nil {
		t.Errorf("a flag that the plugin does not know: %v", err)
	}
}
