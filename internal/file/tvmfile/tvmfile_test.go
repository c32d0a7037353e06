package tvmfile

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// texts are as TVM 0.27 and 0.19 write them.
var texts = []string{
	`ErrorContext(fn=main, loc=param[1], param=s, annotation=R.Shape([n])) `,
	`ErrorContext(fn=main, loc=param[0], param=image, annotation=R.Tensor((n // 2, T.max(n, 3), 12), dtype="float32")) A`,
	`ErrorContext(fn=main, loc=param[2], param=pair, annotation=R.Tuple(R.Tensor((1,), dtype="int8"))) `,
	`ErrorContext(fn=main, loc=param[3], param=any, annotation=R.Tensor(dtype="bool", ndim=2)) `,
	`ErrorContext(fn=main, loc=return, annotation=T.Tuple(R.Tensor((n, T.int64(10)), dtype="float32"), R.Tensor((), dtype="int64"))) `,
	`scale(a: Tensor([n, 4], float16), k: int32, b: Tensor([], float8_e5m2))`,
	`Assert fail: num_args == 2, old: num_args should be 2`,
}

func TestSignaturesAnywhereInAFile(t *testing.T) {
	want := map[string]string{
		"main":  "&{true [{image float32 [-1 -1 12]} {s invalid []} {pair invalid []} {any bool []}] [{ float32 [-1 10]} { int64 []}]}",
		"scale": "&{false [{a float16 [-1 4]} {k invalid []} {b invalid []}] []}",
		"old":   "&{false [{ invalid []} { invalid []}] []}",
	}
	body := strings.Join(texts, "\x00") + "\x00"
	for _, edge := range []int{8 * longestText, 9 * longestText} {
		for before := edge - len(body); before <= edge; before += 13 {
			found, err := Signatures(strings.NewReader(strings.Repeat("\x00", before) + body))
			if err != nil || len(found) != len(want) {
				t.Fatalf("at %d: %v, %v", before, found, err)
			}
			for name, s := range found {
				if got := fmt.Sprint(s); got != want[name] {
					t.Fatalf("at %d: %s is %s, want %s", before, name, got, want[name])
				}
			}
		}
	}
}

func TestOtherContainers(t *testing.T) {
	for content, want := range map[string]Generation{
		"MZ\x00\x00__tvm_ffi_add": FFI, "\xcf\xfa\xed\xfe___tvm_module_ctx": Classic, "MZ\x00\x00main": "", "text __tvm_ffi_add": "",
	} {
		l, err := Read(strings.NewReader(content))
		if errors.Is(err, ErrNotTVM) != (want == "") || err == nil && l.Generation != want {
			t.Errorf("%q: %+v, %v", content, l, err)
		}
	}
}
