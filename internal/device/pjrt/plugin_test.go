package pjrt

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

func TestOpenErrors(t *testing.T) {
	open(t, 0, config())
	text := filepath.Join(t.TempDir(), "plugin.so")
	expect.OK(t, os.WriteFile(text, []byte("not a library"), 0o600))
	for _, c := range []struct {
		name, platform, path, want string
		index                      int
		options                    map[string]any
	}{
		{name: "no such platform", platform: "abacus", want: "AXLE_PJRT_PLUGIN"},
		{name: "missing file", path: text + ".gone", want: "pip install"},
		{name: "not a library", path: text, want: "plugin.so"},
		{name: "not a plugin", path: otherLibrary(t), want: "GetPjrtApi"},
		{name: "no such device", index: 99, want: "numbered from 0"},
		{name: "option of no known type", options: map[string]any{"x": struct{}{}}, want: `"x"`},
		{name: "option out of range", options: map[string]any{"cpu_device_count": -1}, want: "cpu_device_count"},
	} {
		cfg := config()
		cfg.PluginPath, cfg.PluginOptions = c.path, c.options
		_, err := Open(cmp.Or(c.platform, platform()), c.index, cfg)
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, fault.ErrUnavailable) != (c.options == nil) {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

// otherLibrary returns the C library, which the plugin has made this process load.
func otherLibrary(t *testing.T) string {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Skip(err)
	}
	for field := range strings.FieldsSeq(string(maps)) {
		if strings.HasPrefix(filepath.Base(field), "libc.so") {
			return field
		}
	}
	need.Missing(t, "xla", "the plugin has loaded no libc.so")
	return ""
}

func TestOptionsReachTheClient(t *testing.T) {
	if platform() != "cpu" {
		t.Skip("the option is the CPU plugin's")
	}
	cfg := config()
	cfg.PluginOptions = map[string]any{"cpu_device_count": 7, "text": "a", "list": []int{1, 2}, "fraction": 0.5, "switch": true}
	if d := open(t, 6, cfg); len(d.client.devices) != 7 || d.Info().Spec != "xla:cpu:6" {
		t.Errorf("%d devices; %+v", len(d.client.devices), d.Info())
	}
}

func TestList(t *testing.T) {
	path := open(t, 0, config()).client.path
	for _, given := range []string{"", path} {
		t.Setenv(pluginVariable, given)
		for _, info := range List() {
			if mine := info.Spec == "xla:"+platform(); mine && info.Problem != nil || !mine && given != "" && info.Problem == nil {
				t.Errorf("with $%s=%s, %s has the problem %v", pluginVariable, given, info.Spec, info.Problem)
			}
		}
	}
}
