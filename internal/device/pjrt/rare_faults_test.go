package pjrt

import (
	"errors"
	"strings"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/expect"
)

// Mixed work on one CPU device reaches none of these calls. Each fails once, and then works.
func TestEachCallOfOtherPlatformsFails(t *testing.T) {
	open(t, 0, config()) // or skip
	var failing string
	saboteur := Sabotage(t, platform(), true, func(name string) bool { return name == failing })
	t.Run("calls", func(t *testing.T) {
		d := open(t, 0, config())
		x := upload(t, d, dtype.Uint8, []byte("abcdef"), 2, 3)
		// A client that is not known to be on the host asks the plugin to copy.
		remote := &Device{client: &client{plugin: new(*d.client.plugin)}}
		remote.client.gpu = true
		read := func(offset, n int) (string, error) {
			dst := make([]byte, n)
			err := remote.Download(t.Context(), []device.Read{{Src: x, Offset: offset, Dst: dst}})
			return string(dst), err
		}
		calls := map[string]func() (string, error){
			"PJRT_Buffer_ToHostBuffer":  func() (string, error) { return read(0, 6) },
			"PJRT_Buffer_CopyRawToHost": func() (string, error) { rest, err := read(2, 4); return "ab" + rest, err },
		}
		if platform() == "cpu" {
			second := open(t, 1, config())
			calls["PJRT_Buffer_CopyToDevice"] = func() (string, error) {
				defer func() { expect.Same(t, second.Stats(false).BytesLive, 0) }()
				y, _, err := second.CopyFrom(d, x)
				if err != nil {
					return "", err
				}
				defer second.Free(y)
				return string(download[byte](t, second, y)), nil
			}
		}
		for name, call := range calls {
			failing = name
			if _, err := call(); !errors.Is(err, fault.ErrOutOfMemory) || !strings.Contains(err.Error(), name) {
				t.Errorf("%s: %v", name, err)
			}
			failing = ""
			expect.Same(t, expect.Must(call()), "abcdef")
		}
	})
	expect.OK(t, saboteur.Leaks())
}

func TestEachCallOfStartingFails(t *testing.T) {
	running := open(t, 0, config()).client.plugin
	var failing string
	saboteur := Sabotage(t, platform(), false, func(name string) bool { return name == failing })
	var api struct {
		table
		functions [256]uintptr
	}
	api.minor = int32(running.minor)
	api.size = unsafe.Sizeof(api.table) + uintptr(copy(api.functions[:], running.functions))*unsafe.Sizeof(uintptr(0))

	failing = "PJRT_Plugin_Initialize"
	if err := new(plugin).initialise(&api.table); err == nil || !strings.Contains(err.Error(), failing) {
		t.Errorf("%s: %v", failing, err)
	}
	// A plugin is of use without its attributes.
	for _, failing = range []string{"PJRT_Plugin_Attributes", ""} {
		p := new(plugin)
		expect.OK(t, p.initialise(&api.table))
		expect.Same(t, p.stablehlo == running.stablehlo, failing == "")
	}
	expect.OK(t, saboteur.Leaks())
}
