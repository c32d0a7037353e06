// Package pass runs the compiler's passes from tables. It checks their order, verifies the result of each,
// and prints their times and results as $AXLE_PASSES asks.
package pass

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/axle/axle/internal/compile/verify"
)

// Program is what passes work on.
type Program interface {
	Verify() error
	fmt.Stringer
}

// Pass is one step of compilation.
type Pass[P Program] struct {
	Name  string
	Run   func(P) P
	After []string // the passes of its table that must have run
}

// Table is passes in order.
type Table[P Program] struct{ passes []Pass[P] }

// NewTable panics if a name repeats, or if a pass comes before one that it must follow.
func NewTable[P Program](passes ...Pass[P]) Table[P] {
	seen := make(map[string]bool)
	for _, p := range passes {
		if seen[p.Name] {
			panic("two passes are named " + p.Name)
		}
		for _, earlier := range p.After {
			if !seen[earlier] {
				panic(fmt.Sprintf("pass %s must come after %s", p.Name, earlier))
			}
		}
		seen[p.Name] = true
	}
	return Table[P]{passes}
}

// Run applies the passes in turn. It stops as StopIfDone does.
func (t Table[P]) Run(ctx context.Context, program P) P {
	shown := os.Getenv("AXLE_PASSES")
	for _, p := range t.passes {
		StopIfDone(ctx)
		start := time.Now()
		program = p.Run(program)
		if shown != "" {
			show(p.Name, time.Since(start), program, strings.Split(shown, ","))
		}
		verify.After(p.Name, program.Verify)
	}
	return program
}

// show prints a pass's time, and its result too if it is among the given names or those include "all".
func show(name string, took time.Duration, result Program, names []string) {
	text := fmt.Sprintf("pass %s: %v\n", name, took)
	if slices.Contains(names, name) || slices.Contains(names, "all") {
		text += result.String()
	}
	_, _ = io.WriteString(os.Stderr, text)
}
