package axle_test

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/axle/axle"

// dependencies lists what a package imports from outside the standard library, itself aside.
func dependencies(t *testing.T, pkg string) []string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if and .DepOnly (not .Standard)}}{{.ImportPath}}{{end}}", pkg).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pkg, err)
	}
	return strings.Fields(string(out))
}

func TestImportsPointOneWay(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip(err)
	}
	internal := module + "/internal/"
	const float16 = "github.com/x448/float16"
	for pkg, allowed := range map[string][]string{
		".":                 {internal, float16, "github.com/ebitengine/purego", "golang.org/x/sys"},
		"./internal/graph":  {float16, internal + "dtype", internal + "fault"},
		"./internal/kernel": {float16, internal + "dtype"},
		"./internal/plan":   {float16, internal + "dtype", internal + "fault", internal + "graph", internal + "kernel", internal + "lru"},
	} {
	next:
		for _, dependency := range dependencies(t, pkg) {
			for _, prefix := range allowed {
				if strings.HasPrefix(dependency, prefix) {
					continue next
				}
			}
			t.Errorf("%s depends on %s", pkg, dependency)
		}
	}
}
