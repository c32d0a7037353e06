package pjrt

import (
	"fmt"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

func TestCacheKeepsOnlyTheLatestExecutablesAndThoseInUse(t *testing.T) {
	defer func(bound int) { cachedExecutables = bound }(cachedExecutables)
	cachedExecutables = 2
	d := open(t, 0, config())
	compile := func(size int) *Module {
		return expect.Must(d.CompileModule(fmt.Appendf(nil, "func.func @main(%%x: tensor<%dxf32>) -> tensor<%[1]dxf32> { return %%x : tensor<%[1]dxf32> }", size)))
	}
	held := compile(1)
	for _, size := range []int{2, 3, 4, 5, 4} {
		compile(size).Release()
	}
	expect.Same(t, []int{len(d.executables), int(d.Stats(false).Compiles)}, []int{3, 5})
	held.Release()
	expect.Same(t, len(d.executables), 2)
}
