package main

import (
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

func recorded(t *testing.T, pattern string) string {
	var text strings.Builder
	expect.OK(t, record(&text, corpus(""), pattern, ""))
	return text.String()
}

func TestARecordRepeatsAndShowsChanges(t *testing.T) {
	const some = `/[12]$|benchmarks/1 `
	first := recorded(t, some)
	if report, same := compare(first, recorded(t, some)); !same || strings.Contains(first, "error:") {
		t.Fatalf("two records of one build differ, or have an error:\n%s", report)
	}
	for _, c := range []struct{ from, to, says string }{
		{"params [", "params [7 ", "differ\n"},
		{"slots [{", "slots [{7", "differ\n"},
		{" dataflow ", " dataflow 7", "differ\n"},
		{codeMark, codeMark + "7", "differ only in the order"},
	} {
		if report, same := compare(first, strings.Replace(first, c.from, c.to, 1)); same || !strings.Contains(report, c.says) {
			t.Errorf("a change after %q gives:\n%s", c.from, report)
		}
	}
	if _, same := compare("", ""); same {
		t.Error("two empty records prove that nothing changed")
	}
}
