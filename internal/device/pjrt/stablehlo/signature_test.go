package stablehlo

import (
	"errors"
	"fmt"
	"testing"

	"github.com/axle/axle/internal/fault"
)

func TestSignature(t *testing.T) {
	for text, want := range map[string]string{
		`func.func @main() {`: "[] []",
		`func.func @main(%x: tensor<f32>) -> tensor<2x0xui4> attributes {a = 1} {`: "[tensor<f32>] [tensor<2x0xui4>]",
		`func.func private @main_1(%x: tensor<i8>) {}
		 func.func public @main(%arg0: tensor<?x3xbf16> {a = "x,)\"", m = affine_map<(d) -> (d)>} loc("f(x, y"),
		   %b: tensor<7xi1>) -> (tensor<1xf64> {jax.result_info = "result['a']"}, tensor<i64>) {`: "[tensor<-1x3xbf16> tensor<7xi1>] [tensor<1xf64> tensor<i64>]",
	} {
		params, results, err := Signature([]byte(text))
		if got := fmt.Sprint(params, results); err != nil || got != want {
			t.Errorf("%s\ngot %s, %v; want %s", text, got, err, want)
		}
		if !IsText([]byte("// a comment\n#map = 1\n" + text)) {
			t.Errorf("not taken for a module: %s", text)
		}
		// A file may be cut anywhere.
		for n := range len(text) {
			if cutParams, _, err := Signature([]byte(text[:n])); err == nil && len(cutParams) != len(params) {
				t.Errorf("cut at %d: %v", n, cutParams)
			}
		}
	}
	for text, want := range map[string]error{
		`module {}`:                                                    ErrNoSignature,
		`func.func @main(%x: tensor<f32>`:                              ErrNoSignature,
		`func.func @main(%x: tensor<2xcomplex<f32>>) {`:                fault.ErrUnsupported,
		`func.func @main() -> !stablehlo.token {`:                      fault.ErrUnsupported,
		`func.func @main(%x: tensor<99999999999999999999999x0xf32>) {`: fault.ErrShape,
	} {
		if _, _, err := Signature([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}
