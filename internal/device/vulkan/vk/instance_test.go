package vk

import (
	"errors"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/need"
)

func TestEachCallOfAnInstanceFails(t *testing.T) {
	if _, err := Load(); err != nil {
		need.Missing(t, "vulkan", err.Error())
	}
	search, _ := platform()
	loader, err := search.Load()
	if err != nil {
		t.Fatal(err)
	}
	for nth := 1; ; nth++ {
		calls, failed := 0, ""
		in := &Instance{table: table{faults: func(name string) Result {
			if calls++; calls != nth {
				return Success
			}
			failed = name
			return ErrorOutOfHostMemory
		}}}
		if err = in.create(loader.Symbol("vkGetInstanceProcAddr")); err == nil {
			for _, p := range in.Devices {
				err = errors.Join(err, p.Problem)
			}
			in.call(destroyInstance, in.handle, 0)
		}
		if failed == "" {
			return
		}
		if err == nil || !strings.Contains(err.Error(), failed) {
			t.Errorf("call %d, of %s, failed, and the error is %v", nth, failed, err)
		}
	}
}
