package stablehlo

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

// FuzzSignature demands types within the limits, which read the same once they are spelled again.
func FuzzSignature(f *testing.F) {
	f.Add(`module @m { func.func public @main(%x: tensor<?x3xbf16> {a = "x,)\"", m = affine_map<(d) -> (d)>} loc("f("), %b: tensor<7xi1>)` +
		` -> (tensor<1xf64> {jax.result_info = "r['a']"}, tensor<i64>) {`)
	f.Add("// (\n#map = 1\nfunc.func @main(%x: tensor<f32>, // a ) b, \n%y: tensor<1xi8>) -> tensor<2x0xui4> attributes {a = 1} {")
	f.Add("func.func private @main(%x: tensor<99999999999999999999x0xf32, #enc>) -> !stablehlo.token {")
	f.Add("func.func @main(%x: \x1b[2J\u202e) {")
	f.Fuzz(func(t *testing.T, text string) {
		IsText([]byte(text))
		params, results, err := Signature([]byte(text))
		expect.PlainText(t, err)
		if err != nil {
			return
		}
		for _, v := range slices.Concat(params, results) {
			fixed := slices.DeleteFunc(slices.Clone(v.Shape), func(n int) bool { return n == Free })
			if !v.DType.Valid() || len(v.Shape) > maxRank || (Type{v.DType, fixed}).Bytes() < 0 {
				t.Fatalf("got %v", v)
			}
		}
		spelled := fmt.Sprintf("func.func @main(%s) -> (%s) {", join(params, Type.String), join(results, Type.String))
		paramsAgain, resultsAgain, err := Signature([]byte(strings.ReplaceAll(spelled, "-1x", "?x")))
		expect.OK(t, err)
		expect.Same(t, fmt.Sprint(paramsAgain, resultsAgain), fmt.Sprint(params, results))
	})
}
