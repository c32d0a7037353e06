package graph

import (
	"fmt"

	"github.com/axle/axle/internal/ints"
)

// Attrs is what a node has besides its inputs, type and axes. Each op takes one type of Attrs, which the op table names.
// They are never changed, so copies of a node share them.
type Attrs interface {
	fmt.Stringer
	appendKey(key []byte) []byte
}

// Position is a Param's place in Graph.Params, or a Result's among its input's results.
type Position int

func (p Position) String() string              { return fmt.Sprint(int(p)) }
func (p Position) appendKey(key []byte) []byte { return ints.AppendKey(key, int(p)) }

// Position is that of a Param or a Result.
func (n *Node) Position() int { return int(n.Attrs.(Position)) }

// start is where a Slice begins.
type start int

func (s start) String() string              { return fmt.Sprint("from ", int(s)) }
func (s start) appendKey(key []byte) []byte { return ints.AppendKey(key, int(s)) }

// Start is the place along Axis of the first element of a Slice or a Windows.
func (n *Node) Start() int {
	if n.Op == Windows {
		return n.Sliding().Start
	}
	return int(n.Attrs.(start))
}

// Sliding describes a Windows. Element j of window i is the input's Start + i*Step + j*Dilation.
type Sliding struct{ Start, Step, Dilation int }

func (s Sliding) String() string {
	return fmt.Sprintf("from %d, step %d, dilation %d", s.Start, s.Step, s.Dilation)
}
func (s Sliding) appendKey(key []byte) []byte {
	return ints.AppendKey(key, s.Start, s.Step, s.Dilation)
}

// Sliding is that of a Windows.
func (n *Node) Sliding() Sliding { return n.Attrs.(Sliding) }

// Combining describes a Scatter or a Cumulate.
type Combining struct {
	By       Op   // the reduction that joins two elements, or Update if the later replaces the earlier
	Reversed bool // a Cumulate starts from the far end
	Sorted   bool // a Scatter's indices ascend. Only package rewrite makes such a one, which may also be by Sum
}

func (c Combining) String() string {
	switch {
	case c.Sorted:
		return fmt.Sprintf("by %v, sorted", c.By)
	case c.Reversed:
		return fmt.Sprintf("by %v, reversed", c.By)
	}
	return fmt.Sprint("by ", c.By)
}
func (c Combining) appendKey(key []byte) []byte {
	return append(key, byte(c.By), byte(ints.Bit(c.Sorted)), byte(ints.Bit(c.Reversed)))
}

// Combining is that of an op that Scatters or Cumulates.
func (n *Node) Combining() Combining {
	if c, ok := n.Attrs.(Combining); ok {
		return c
	}
	return Combining{By: Sum}
}

// option is the Attrs of an op that has one variant. Its usual form has none.
type option uint8

const (
	undefined option = iota + 1 // a Const whose elements will all be overwritten, so that any value would do
	inRange                     // a Gather or an Update whose indices are known to be in range
	skipsNaN                    // a Max that may pass over NaNs
	reversed                    // a CumSum from the far end
	upper                       // a Solve that reads the upper triangle
	ofBytes                     // a MatMul whose elements are words of four bytes
)

func (o option) String() string {
	return [...]string{
		undefined: "undefined", inRange: "in range", skipsNaN: "skips NaN", reversed: "reversed", upper: "upper", ofBytes: "of bytes",
	}[o]
}
func (o option) appendKey(key []byte) []byte { return append(key, byte(o)) }

// when is the option if it is set, and otherwise no Attrs.
func (o option) when(set bool) Attrs {
	if set {
		return o
	}
	return nil
}

// IsUndefined reports whether n is a Const for which any value would do, as the stack of a Scan is at first.
func (n *Node) IsUndefined() bool { return n.Attrs == undefined }

// SkipsNaN reports whether n was made by MaxSkippingNaN.
func (n *Node) SkipsNaN() bool { return n.Attrs == skipsNaN }

// IsReversed reports whether a CumSum or a Cumulate starts from the far end.
func (n *Node) IsReversed() bool { return n.Attrs == reversed || n.Combining().Reversed }

func (n *Node) isUpper() bool { return n.Attrs == upper }

// loopAttrs describes a While or a Map.
type loopAttrs struct {
	invariants int // the last inputs, which every step or row gets as they are
	trips      int // of a While; negative unless it is known
}

func (l loopAttrs) String() string {
	if l.trips < 0 {
		return fmt.Sprintf("%d invariants", l.invariants)
	}
	return fmt.Sprintf("%d invariants, %d trips", l.invariants, l.trips)
}
func (l loopAttrs) appendKey(key []byte) []byte { return ints.AppendKey(key, l.invariants, l.trips) }

func (s Steps) String() string {
	return fmt.Sprintf("%d steps, %d carries, %d by rows, reverse %v", s.Count, s.Carries, s.Rows, s.Reverse)
}
func (s Steps) appendKey(key []byte) []byte {
	return ints.AppendKey(key, s.Count, s.Carries, s.Rows, ints.Bit(s.Reverse))
}

// checkAttrs describes a Checked. Its site is not part of its key.
type checkAttrs struct {
	limit int
	site  *Site
}

func (c checkAttrs) String() string              { return fmt.Sprint("below ", c.limit) }
func (c checkAttrs) appendKey(key []byte) []byte { return ints.AppendKey(key, c.limit) }

// Site is where the program asked for a Checked node.
func (n *Node) Site() *Site { return n.Attrs.(checkAttrs).site }
