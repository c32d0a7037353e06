package pjrt

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

const (
	pluginVariable = "AXLE_PJRT_PLUGIN"
	cudaDriver     = "libcuda.so.1"
)

// search says where a platform's plugin may be. Python packages keep theirs in one of two namespaces.
func search(platform, path string) native.Search {
	s := native.Search{
		What: "PJRT plugin", Path: path, Env: pluginVariable,
		Python:  []string{"xla_plugins/*" + platform + "*/*pjrt*.so", "jax_plugins/*" + platform + "*/xla_*plugin.so", "jax_plugins/*" + platform + "*/*pjrt*.so"},
		Install: "set $" + pluginVariable + " to the vendor's plugin",
	}
	pip := map[string]string{"cpu": "xla-cpu-pjrt", "cuda": "jax[cuda13]"}
	if name, ok := pip[platform]; ok {
		s.Install = `install one with "pip install ` + name + `"`
	}
	if strings.ContainsAny(platform, `*?[\/`) || platform == "" {
		s.Python = nil
	}
	if path != "" || os.Getenv(pluginVariable) != "" {
		s.Names = []string{"xla_" + platform + "_pjrt.so", "xla_" + platform + "_plugin.so"} // in a folder that was given
	}
	return s
}

// List describes the first device of each platform, or why it has none. It starts no client, since that
// takes GPU memory, so it knows neither how many devices there are nor their names.
func List() []device.Info {
	var infos []device.Info
	for _, platform := range []string{"cpu", "cuda"} {
		info := describe(platform)
		info.Spec, info.Name = "xla:"+platform, "XLA "+strings.ToUpper(platform)
		var path string
		if path, info.Problem = locate(platform); info.Problem == nil {
			info.Driver = "PJRT plugin " + path
		}
		infos = append(infos, info)
	}
	return infos
}

// locate returns the plugin that Open would use, and loads it only if its place does not say what it is.
func locate(platform string) (string, error) {
	s := search(platform, "")
	if !native.Enabled || os.Getenv(pluginVariable) != "" {
		p, err := loadPlugin(s)
		if err != nil {
			return "", err
		}
		if p.gpu != (platform == "cuda") {
			return "", wrongPlatform(p, platform)
		}
	}
	path, err := s.Find()
	if err == nil && platform == "cuda" {
		if _, err := native.Open(cudaDriver, false); err != nil {
			return "", fmt.Errorf("%s needs NVIDIA's driver: %w", filepath.Base(path), err)
		}
	}
	return path, err
}

func wrongPlatform(p *plugin, platform string) error {
	return fault.New(fault.ErrUnavailable, "the PJRT plugin %s is not for the platform %s", p.path, platform)
}
