package kernel

import (
	"fmt"
	"strings"

	"github.com/axle/axle/internal/dtype"
)

func (s Space) String() string { return [...]string{"global", "shared", "local", "table"}[s] }

// String lists the kernel, one instruction to a line.
func (k *Kernel) String() string {
	var w strings.Builder
	fmt.Fprintf(&w, "kernel %s: %d lanes\n", k.Name, k.Lanes)
	for i, m := range k.Mems {
		fmt.Fprintf(&w, "  m%d: %v %v", i, m.Space, m.Type)
		if m.Space != Global {
			fmt.Fprintf(&w, "[%d]", m.Len)
		}
		w.WriteByte('\n')
	}
	if k.Pipelined() {
		fmt.Fprintf(&w, "  barriers %v\n  maps %+v\n  products %v\n", k.Barriers, k.Maps, k.Products)
	}
	if k.Cluster > 0 {
		fmt.Fprintf(&w, "  clusters of %d\n", k.Cluster)
	}
	depth := 1
	for v, in := range k.Body {
		if in.Op == Nop {
			continue
		}
		if in.Op == Else || in.Op == End {
			depth--
		}
		w.WriteString(strings.Repeat("  ", depth))
		if in.Type != dtype.Invalid {
			fmt.Fprintf(&w, "v%d %v = ", v, in.Type)
		}
		w.WriteString(in.String() + "\n")
		if ops[in.Op].class == opensBlock {
			depth++
		}
	}
	return w.String()
}

func (in Instr) String() string {
	s := in.Op.String()
	switch ops[in.Op].imm {
	case immBits:
		s += " " + in.Type.Format(in.Imm)
	case immNumber:
		s += fmt.Sprintf(" %d", in.Imm)
	case immType:
		s += " " + dtype.T(in.Imm).String()
	case immMem:
		s += fmt.Sprintf(" m%d", in.Mem())
	case immCopy:
		s += fmt.Sprintf(" m%d from %d", in.Mem(), in.Imm>>32)
	case immFragment:
		s += " " + in.Fragment().String()
	}
	for _, a := range in.Args {
		if a == None {
			s += " _"
		} else {
			s += fmt.Sprintf(" v%d", a)
		}
	}
	return s
}
