package surface

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle/internal/testing/need"
)

const (
	module = "github.com/axle/axle"
	root   = "../../.."
)

// listed is what "go list" says of a package.
type listed struct {
	ImportPath, Name, Dir, Export string
	Standard                      bool
	Imports, Deps                 []string
	GoFiles, XTestGoFiles         []string
}

// folder is the package's place in the module: "." for axle itself, and "" for another module's.
func (p listed) folder() string {
	if rest, ours := strings.CutPrefix(p.ImportPath+"/.", module+"/"); ours {
		return strings.TrimSuffix(rest, "/.")
	}
	return ""
}

// within reports whether the package is in the given folder of the module, or below it.
func (p listed) within(folder string) bool { return strings.HasPrefix(p.folder()+"/", folder+"/") }

func (p listed) internal() bool { return strings.Contains("/"+p.folder()+"/", "/internal/") }

// servesTests reports whether the package is a suite or a helper of tests. A helper beside its package is named like httptest.
func (p listed) servesTests() bool {
	return p.within("internal/testing") || p.within("internal/integration") || strings.HasSuffix(p.ImportPath, "test")
}

func (p listed) public() bool {
	return p.folder() != "" && p.Name != "main" && !p.internal() && !p.within("examples")
}

var list = sync.OnceValues(func() (all []listed, err error) {
	text, err := exec.Command("go", "list", "-C", root, "-deps", "-export", "-json", "./...", "expvar").Output()
	for d := json.NewDecoder(bytes.NewReader(text)); err == nil && d.More(); {
		all = append(all, listed{})
		err = d.Decode(&all[len(all)-1])
	}
	return all, err
})

// packages lists the module's packages and all that they or the manual import.
func packages(t *testing.T) []listed {
	t.Helper()
	if _, err := exec.LookPath("go"); err != nil {
		need.Missing(t, "go", err.Error())
	}
	all, err := list()
	if err != nil {
		t.Fatal("go list:", err)
	}
	return all
}

// compiled imports packages from what the compiler made of them.
func compiled(t *testing.T, files *token.FileSet) types.Importer {
	all := packages(t)
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		for _, p := range all {
			if p.ImportPath == path {
				return os.Open(p.Export)
			}
		}
		return nil, fmt.Errorf("the module does not use %s", path)
	})
}
