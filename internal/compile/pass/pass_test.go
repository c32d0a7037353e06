package pass

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/verify"
	"github.com/axle/axle/internal/testing/expect"
)

// trail is a program that lists the passes it has been through.
type trail string

func (p trail) String() string { return string(p) + "\n" }

func (p trail) Verify() error {
	if strings.HasSuffix(string(p), "broken") {
		return errors.New("it is broken")
	}
	return nil
}

func appending(name string, after ...string) Pass[trail] {
	return Pass[trail]{Name: name, After: after, Run: func(p trail) trail { return p + " " + trail(name) }}
}

func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestATableChecksItsOrder(t *testing.T) {
	expect.Same(t, NewTable(appending("a"), appending("b", "a")).Run(t.Context(), ""), " a b")
	expect.Same(t, panicOf(func() { NewTable(appending("b", "a"), appending("a")) }), "pass b must come after a")
	expect.Same(t, panicOf(func() { NewTable(appending("a"), appending("a")) }), "two passes are named a")
}

func TestABadResultNamesItsPass(t *testing.T) {
	if !verify.Enabled {
		t.Skip("AXLE_VERIFY is off")
	}
	table := NewTable(appending("broken"), appending("b"))
	expect.Same(t, panicOf(func() { table.Run(t.Context(), "") }), "after broken: it is broken")
}

func TestEveryPassIsTimedAndNamedOnesArePrinted(t *testing.T) {
	out, err := os.Create(t.TempDir() + "/stderr")
	expect.OK(t, err)
	stderr := os.Stderr
	t.Cleanup(func() { os.Stderr = stderr })
	os.Stderr = out
	t.Setenv("AXLE_PASSES", "b")
	NewTable(appending("a"), appending("b"), appending("c")).Run(t.Context(), "start")
	expect.OK(t, out.Close())
	text, err := os.ReadFile(out.Name())
	expect.OK(t, err)
	if !regexp.MustCompile(`^pass a: \S+s\npass b: \S+s\nstart a b\npass c: \S+s\n$`).Match(text) {
		t.Errorf("it printed %q", text)
	}
}
