package pjrt

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"reflect"
	"runtime"
	"slices"
	"unsafe"
)

// clientOptions encodes the options of a client. What they point to stays in pins.
func clientOptions(options map[string]any, pins *runtime.Pinner) ([]namedValue, error) {
	address := func(p unsafe.Pointer) uint64 {
		pins.Pin(p)
		return uint64(uintptr(p))
	}
	var values []namedValue
	for _, name := range slices.Sorted(maps.Keys(options)) {
		v := namedValue{header: header{size: unsafe.Sizeof(namedValue{})}, name: textOf(name), size: 1}
		switch given := reflect.ValueOf(options[name]); {
		case given.Kind() == reflect.String:
			text := append([]byte(given.String()), 0)
			v.kind, v.value, v.size = stringValue, address(unsafe.Pointer(&text[0])), given.Len()
		case given.Kind() == reflect.Bool:
			v.kind = boolValue
			if given.Bool() {
				v.value = 1
			}
		case given.CanInt():
			v.kind, v.value = intValue, uint64(given.Int())
		case given.CanFloat():
			v.kind, v.value = floatValue, uint64(math.Float32bits(float32(given.Float())))
		case given.Kind() == reflect.Slice && reflect.Zero(given.Type().Elem()).CanInt():
			list := make([]int64, given.Len()+1)
			for i := range given.Len() {
				list[i] = given.Index(i).Int()
			}
			v.kind, v.value, v.size = intListValue, address(unsafe.Pointer(&list[0])), given.Len()
		default:
			return nil, fmt.Errorf("the plugin option %q is a %T; it must be a string, bool, int, float or []int", name, options[name])
		}
		values = append(values, v)
	}
	return values, nil
}

// flag overrides one of XLA's debug options, with a bool or an int.
type flag struct {
	name  string
	value any
}

// compilerFlags returns what a platform needs for NaNs to win a maximum. With exact set, it adds what the
// rest of axle's semantics need; a module from elsewhere is compiled as JAX would compile it.
func compilerFlags(platform string, gpu, exact bool) []flag {
	var flags []flag
	if platform == "cpu" {
		flags = append(flags, flag{"xla_cpu_enable_fast_min_max", false})
	}
	if !exact {
		return flags
	}
	flags = append(flags, flag{"xla_allow_excess_precision", false})
	switch {
	case platform == "cpu":
		flags = append(flags, flag{"xla_cpu_enable_fast_math", false})
	case gpu:
		// Tuning picks by timing, so the order of a sum could differ from run to run. Untuned, the
		// vendor's matrix products are the fast ones.
		flags = append(flags, flag{"xla_gpu_autotune_level", 0}, flag{"xla_gpu_enable_triton_gemm", false})
	}
	return flags
}

// compileOptions encodes a CompileOptionsProto for one replica and one partition, on any one device.
func compileOptions(flags []flag) []byte {
	build := number(number(number(nil, 1, math.MaxUint64), 4, 1), 5, 1) // device_ordinal, num_replicas, num_partitions
	options := number(nested(nil, 3, build), 4, 1)                      // compile_portable_executable
	for _, f := range flags {
		var value []byte
		switch v := f.value.(type) {
		case bool:
			value = number(nil, 2, 0)
			if v {
				value = number(nil, 2, 1)
			}
		case int:
			value = number(nil, 3, uint64(v))
		}
		options = nested(options, 7, nested(nested(nil, 1, []byte(f.name)), 2, value)) // env_option_overrides
	}
	return options
}

// number and nested append a protobuf field.
func number(b []byte, field, v uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(b, field<<3), v)
}

func nested(b []byte, field uint64, message []byte) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(b, field<<3|2), uint64(len(message))), message...)
}
