package soak

import (
	"reflect"
	"strings"

	"github.com/axle/axle/internal/bridge"
)

// cache is the inside of an lru.Cache.
type cache struct {
	name    string
	entries reflect.Value
	limit   *int
}

// caches finds every lru.Cache that a device reaches through its own fields, so that a new one is watched too.
func (e engine) caches() (found []cache) {
	if !strings.HasPrefix(e.Device.String(), e.name) {
		return nil // the device only holds inputs and outputs
	}
	seen := map[uintptr]bool{}
	var search func(v reflect.Value, name string)
	search = func(v reflect.Value, name string) {
		switch kind := v.Kind(); {
		case kind == reflect.Pointer && !seen[v.Pointer()]:
			seen[v.Pointer()] = true
			search(v.Elem(), name)
		case kind == reflect.Interface:
			search(v.Elem(), name)
		case kind != reflect.Struct:
		case strings.HasSuffix(v.Type().PkgPath(), "/internal/lru") && strings.HasPrefix(v.Type().Name(), "Cache["):
			found = append(found, cache{name, v.FieldByName("entries"), (*int)(v.FieldByName("limit").Addr().UnsafePointer())})
		case strings.Contains(v.Type().PkgPath(), "/axle/"):
			for field, value := range v.Fields() {
				if field.Name == "entries" {
					field.Name = name
				}
				search(value, field.Name)
			}
		}
	}
	search(reflect.ValueOf(bridge.Device(e.Device)), "")
	return found
}
