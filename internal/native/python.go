package native

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// pythonDirs yields the package folders of the active Python environment.
// It starts an interpreter only if the caller wants more than the variables name.
func pythonDirs(yield func(string) bool) {
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		root := os.Getenv(name)
		if root == "" {
			continue
		}
		for _, dir := range append(glob(root, "lib/python3*/site-packages"), glob(root, "Lib/site-packages")...) {
			if !yield(dir) {
				return
			}
		}
	}
	for _, dir := range interpreterDirs() {
		if !yield(dir) {
			return
		}
	}
}

// glob matches pattern below dir, whose own name may hold the characters of a pattern.
func glob(dir, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, p := range paths {
		paths[i] = filepath.Join(dir, filepath.FromSlash(p))
	}
	return paths
}

// searchPaths maps an interpreter to its sys.path.
var searchPaths sync.Map

func interpreterDirs() []string {
	python, err := exec.LookPath("python3")
	if err != nil {
		if python, err = exec.LookPath("python"); err != nil {
			return nil
		}
	}
	if dirs, ok := searchPaths.Load(python); ok {
		return dirs.([]string)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, python, "-c", `import sys; print(*sys.path, sep="\n")`)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil
	}
	var dirs []string
	for line := range strings.Lines(string(out)) {
		// A relative entry is the working folder, which is no place to take machine code from.
		if dir := strings.TrimRight(line, "\r\n"); filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	searchPaths.Store(python, dirs)
	return dirs
}
