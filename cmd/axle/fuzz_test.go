package main

import (
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

// FuzzType demands that a type reads the same as it is printed.
func FuzzType(f *testing.F) {
	for _, text := range []string{"float32[24,16]", "bool[]", "int4[ 0 +1,]", "float32[-1]", "float[", "\x1b[2J]"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := parseType(text)
		expect.PlainText(t, err)
		if err == nil && spec.Shape != nil {
			expect.Same(t, expect.Must(parseType(spec.String())), spec)
		}
	})
}
