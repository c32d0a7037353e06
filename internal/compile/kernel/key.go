package kernel

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// Key identifies a kernel by everything but its name.
type Key [sha256.Size]byte

// Key hashes the kernel.
func (k *Kernel) Key() Key {
	if k.Module != nil {
		return k.Module.Hash
	}
	buf := make([]byte, 0, 8*len(k.Body)+64)
	put := func(v int) { buf = binary.AppendUvarint(buf, uint64(v)) }
	put(k.Lanes)
	put(len(k.Params))
	for _, t := range k.Params {
		put(int(t))
	}
	put(len(k.Mems))
	for _, m := range k.Mems {
		buf = append(buf, byte(m.Space), byte(m.Type))
		if m.Handed {
			buf[len(buf)-1] |= 0x80
		}
		if m.Swizzled {
			buf[len(buf)-1] |= 0x40
		}
		put(m.Len)
		put(m.Vec)
		put(len(m.Data))
		for _, bits := range m.Data {
			buf = binary.AppendUvarint(buf, bits)
		}
	}
	for _, in := range k.Body {
		buf = binary.AppendUvarint(append(buf, byte(in.Op), byte(in.Type)), in.Imm)
		put(len(in.Args))
		for _, a := range in.Args {
			put(int(a))
		}
	}
	if k.Pipelined() {
		buf = fmt.Append(buf, k.Barriers, k.Maps, k.Products, k.Cluster)
	}
	return sha256.Sum256(buf)
}
