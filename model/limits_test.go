package model

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/memcap"
)

func TestFilesPastALimitAreRefusedInLittleMemory(t *testing.T) {
	if !memcap.Enter(t) {
		return
	}
	library := expect.Must(binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		symbols elf.Section64
	}{
		elf.Header64{Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_DYN), Shoff: 64, Shentsize: 64, Shnum: 1},
		elf.Section64{Type: uint32(elf.SHT_DYNSYM), Size: 3 << 30},
	}))
	var claims strings.Builder
	for i := range 100000 {
		fmt.Fprintf(&claims, "\x00f%d: num_args should be 9999", i)
	}
	for _, c := range []struct {
		name, content string
		size          int64
		says          string
	}{
		{"unknown", "text", 4 << 30, "not a model"},
		{"StableHLO nesting", "module " + strings.Repeat("{", 1<<20), 4 << 30, "nested over 256 deep"},
		{"StableHLO rank", "func.func @main(%x: tensor<" + strings.Repeat("1x", 1000) + "f32>) {", 0, "rank 1000, and the limit is 32"},
		{"StableHLO size", "func.func @main(%x: tensor<4294967296x4294967296xf32>) {", 0, "no memory could hold"},
		{"StableHLO arguments", "func.func @main(" + strings.Repeat("x,", 1<<23), 0, "over 65536 values"},
		{"TVM symbols", string(library), 4 << 30, "the limit is 67108864"},
		{"TVM parameters", "MZ__tvm_main__" + claims.String() + "\x00", 0, "over 1048576 parameters"},
		{"TVM text", "MZ__tvm_main__\x00" + strings.Repeat(strings.Repeat(": Tensor([", 6000)+"\x00", 100) + claims.String(), 0, "over 1048576 parameters"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Inspect(memcap.File(t, []byte(c.content), c.size))
			expectError(t, err, nil, c.says)
		})
	}
}
