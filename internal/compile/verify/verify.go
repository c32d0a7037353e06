// Package verify says whether the compiler checks its own work: each graph, plan and kernel after every pass,
// and, as they run, the use of unwritten memory and races between lanes.
package verify

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
)

// Enabled follows $AXLE_VERIFY. Without that it is on in axle's own tests, but not in its benchmarks.
var Enabled = enabled()

func enabled() bool {
	if value := os.Getenv("AXLE_VERIFY"); value != "" {
		return value != "0"
	}
	info, ok := debug.ReadBuildInfo()
	ours := ok && strings.HasPrefix(info.Path, "github.com/axle/axle") && strings.HasSuffix(info.Path, ".test")
	return ours && !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.bench=") })
}

// After runs a check, if checks are enabled, on what the named pass has made. A failure is a bug in the compiler,
// and panics as others do.
func After(pass string, check func() error) {
	if !Enabled {
		return
	}
	if err := check(); err != nil {
		panic(fmt.Sprintf("after %s: %v", pass, err))
	}
}

// Poison fills memory that nothing has written. Its elements are NaN as floats of any width, and far out of range as indices.
func Poison(memory []byte) {
	for done := copy(memory, "\xfd\xff"); done < len(memory); {
		done += copy(memory[done:], memory[:done])
	}
}
