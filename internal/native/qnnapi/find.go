package qnnapi

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/axle/axle/internal/native"
)

const htpID = 6

// backends are the back ends that load context binaries, by their ids.
var backends = map[uint32]struct{ kind, stem string }{
	3: {"cpu", "QnnCpu"}, 4: {"gpu", "QnnGpu"}, htpID: {"htp", "QnnHtp"},
}

func backendKind(id uint32) string {
	if b, ok := backends[id]; ok {
		return b.kind
	}
	return fmt.Sprint(id)
}

// sdkTargets are the folders under the SDK's lib, for each platform.
var sdkTargets = map[string][]string{
	"linux/amd64":   {"x86_64-linux-clang"},
	"linux/arm64":   {"aarch64-oe-linux-gcc11.2", "aarch64-ubuntu-gcc9.4", "aarch64-oe-linux-gcc9.3"},
	"windows/amd64": {"x86_64-windows-msvc"},
	"windows/arm64": {"aarch64-windows-msvc"},
}

func fileName(stem string) string {
	if runtime.GOOS == "windows" {
		return stem + ".dll"
	}
	return "lib" + stem + ".so"
}

// loadBackend takes a kind of back end or a path.
func loadBackend(which string) (*native.Library, error) {
	for _, b := range backends {
		if which == b.kind {
			return load("QNN back end "+fileName(b.stem), b.stem, "", "")
		}
	}
	return load("QNN back end", backends[htpID].stem, which, "")
}

// load opens the library at path or, if that is empty, searches for it, first in the folder near.
func load(what, stem, path, near string) (*native.Library, error) {
	name := fileName(stem)
	s := native.Search{
		What: what, Path: path, Names: []string{name},
		Install: `set QNN_SDK_ROOT to Qualcomm's SDK, or run "pip install onnxruntime-qnn"`,
	}
	if filepath.IsAbs(near) {
		s.Dirs = []string{near}
	}
	// A binary suits only some versions of the SDK, so another copy must not stand in for the one that was named.
	if root := os.Getenv("QNN_SDK_ROOT"); root != "" {
		for _, target := range sdkTargets[runtime.GOOS+"/"+runtime.GOARCH] {
			s.Dirs = append(s.Dirs, filepath.Join(root, "lib", target))
		}
		s.Dirs = append(s.Dirs, root)
	} else {
		s.Python = []string{"onnxruntime_qnn/" + name}
	}
	lib, err := s.Load()
	if err != nil && (strings.Contains(err.Error(), "libc++") || strings.Contains(err.Error(), "libunwind")) {
		err = fmt.Errorf("%w; QNN needs LLVM's C++ libraries: install Debian's libc++1, "+
			"or keep onnxruntime_qnn.libs beside onnxruntime_qnn", err)
	}
	return lib, err
}
