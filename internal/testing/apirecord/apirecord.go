// Package apirecord holds a test to a file of promises, one to a line, which may grow but never lose one.
package apirecord

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var add = flag.Bool("record", false, "add new promises to their file")

// Check fails unless lines are those of the file at path. With -record it adds the new ones, but still fails for any that is gone.
func Check(t *testing.T, path string, lines []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(lines, line) {
			t.Errorf("programs count on this, and it has gone: %s", line)
		}
	}
	if *add {
		all := slices.Compact(slices.Sorted(slices.Values(append(recorded, lines...))))
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range lines {
		if !slices.Contains(recorded, line) {
			t.Errorf("this is new, and will have to be kept; if that is meant, run the test with -record: %s", line)
		}
	}
}
