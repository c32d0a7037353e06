package xla_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/xla"
)

// The allowance is 32 bytes a run, less than any object of the plugin's.
func TestRunsDoNotLeak(t *testing.T) {
	d := open(t, spec())
	e := compile(t, d, affine)
	devicetest.StaysFlat(t, 100_000, 3<<20, func(i int) {
		scope := axle.NewScope()
		defer scope.Close()
		out := run(t, e, scope.Track(square(d)), scope.Track(axle.FromSlice(d, []int32{int32(i)})).Reshape())
		expectElements(t, out[1], int32(-i))
	})
}

// Each module holds a constant of 256 KiB, so leaking them is 50 MiB.
func TestLoadsDoNotLeak(t *testing.T) {
	const n = 1 << 16
	text := fmt.Sprintf(`func.func @main(%%x: tensor<%dxi32>) -> tensor<%[1]dxi32> {
		%%c = stablehlo.constant dense<"0x%s01000000"> : tensor<%[1]dxi32>
		%%y = stablehlo.add %%x, %%c : tensor<%[1]dxi32>
		return %%y : tensor<%[1]dxi32> }`, n, strings.Repeat("02000000", n-1))
	saved, err := compile(t, open(t, "xla:cpu"), text).Serialize()
	expect.OK(t, err)
	devicetest.StaysFlat(t, 200, 16<<20, func(i int) {
		// Options of its own give each device a client of its own.
		d, err := axle.Open("xla:cpu", axle.WithCacheDir(""), axle.WithPluginOptions(map[string]any{"cycle": i}))
		expect.OK(t, err)
		defer d.Close()
		e, err := xla.Deserialize(d, saved)
		if i%4 == 0 {
			e, err = xla.Compile(d, []byte(text))
		}
		expect.OK(t, err)
		defer e.Close()
		y, err := axle.Read[int32](run(t, e, axle.FromSlice(d, make([]int32, n)))[0])
		if err != nil || y[0] != 2 || y[n-1] != 1 {
			t.Fatalf("cycle %d: %v", i, err)
		}
	})
}
