package surface

import (
	"slices"
	"strings"
	"testing"
)

// layers lists folders from the bottom up. A package may import only from lower layers, and from its own folder.
var layers = [][]string{
	{
		"internal/dtype", "internal/expect", "internal/fault", "internal/lease", "internal/lru", "internal/mapped",
		"internal/need", "internal/parallel", "internal/percore", "internal/plaintext", "internal/spin", "internal/verify",
	},
	{"internal/atomicfile", "internal/bulk", "internal/native"},
	{"internal/hostmem"},
	{"internal/diskcache", "internal/hub", "internal/tensorfile", "internal/tvmfile"},
	{"internal/graph", "internal/kernel"},
	{"internal/plan", "internal/spirv", "internal/stablehlo"},
	{"internal/driver"},
	{"internal/cpu", "internal/vulkan", "internal/qnnapi"},
	{"internal/pjrt"},
	{"internal/lazy"},
	{"internal/bridge"},
	{"."},
	{"internal/composite", "internal/resample", "internal/devicetest"},
	{"internal/attention", "random", "dlpack", "tensorio", "qnn", "xla"},
	{"nn", "dist", "mcmc", "tvm"},
	{"internal/onnx"},
	{"model"},
}

// layer returns the height of a folder, and the entry that covers it. Commands and what serves tests are on top.
func layer(folder string) (height int, entry string) {
	for height, entries := range layers {
		for _, entry := range entries {
			if folder == entry || strings.HasPrefix(folder, entry+"/") {
				return height, entry
			}
		}
	}
	return len(layers), ""
}

func TestImportsPointOneWay(t *testing.T) {
	for _, p := range packages(t) {
		height, entry := layer(p.folder())
		if p.public() && entry == "" {
			t.Errorf("%s is public, and in no layer", p.folder())
		}
		for _, path := range p.Imports {
			imported := listed{ImportPath: path}.folder()
			if below, other := layer(imported); imported != "" && other != entry && below >= height {
				t.Errorf("%s imports %s, which is not in a lower layer", p.folder(), imported)
			}
		}
	}
}

func TestLayersAndSamplersUsePublicOpsOnly(t *testing.T) {
	allowed := []string{"atomicfile", "attention", "bridge", "composite", "fault", "hostmem", "parallel", "plaintext", "resample"}
	for _, p := range packages(t) {
		if !slices.Contains([]string{"random", "nn", "dist", "mcmc"}, p.folder()) {
			continue
		}
		for _, path := range p.Imports {
			if name, ok := strings.CutPrefix(path, module+"/internal/"); ok && !slices.Contains(allowed, name) {
				t.Errorf("%s imports %s", p.folder(), path)
			}
		}
	}
}

func TestAxleAloneNeedsThreeModules(t *testing.T) {
	all := packages(t)
	allowed := []string{module, "github.com/x448/float16", "github.com/ebitengine/purego", "golang.org/x/sys"}
	deps := all[slices.IndexFunc(all, func(p listed) bool { return p.ImportPath == module })].Deps
	for _, p := range all {
		within := func(prefix string) bool { return strings.HasPrefix(p.ImportPath, prefix) }
		if !p.Standard && slices.Contains(deps, p.ImportPath) && !slices.ContainsFunc(allowed, within) {
			t.Errorf("axle depends on %s", p.ImportPath)
		}
	}
}
