package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// mostShown bounds the plans whose differences are printed.
const mostShown = 8

var errDiffer = errors.New("the records differ")

func compareFiles(w io.Writer, oldPath, newPath string) error {
	before, err := os.ReadFile(oldPath)
	if err != nil {
		return err
	}
	after, err := os.ReadFile(newPath)
	if err != nil {
		return err
	}
	report, same := compare(string(before), string(after))
	if _, err := io.WriteString(w, report); err != nil || same {
		return err
	}
	return errDiffer
}

// plansOf cuts a record into its plans, by their names.
func plansOf(record string) map[string]string {
	plans := make(map[string]string)
	for _, plan := range strings.Split("\n"+strings.TrimSpace(record), "\n"+heading)[1:] {
		name, text, _ := strings.Cut(plan, "\n")
		plans[name] = text
	}
	return plans
}

var exactCode = regexp.MustCompile(codeMark + `\w+`)

// compare counts the plans that differ in each family of programs, and shows how the first few do.
func compare(oldRecord, newRecord string) (report string, same bool) {
	before, after := plansOf(oldRecord), plansOf(newRecord)
	both := maps.Clone(before)
	maps.Copy(both, after)
	var text strings.Builder
	counts, differing := make(map[string]int), 0
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if before[name] == after[name] {
			continue
		}
		how := "differ"
		if exactCode.ReplaceAllString(before[name], "") == exactCode.ReplaceAllString(after[name], "") {
			how = "differ only in the order of pure instructions"
		}
		family, _, _ := strings.Cut(name, "/")
		counts["plans of "+family+" "+how]++
		differing++
		if differing <= mostShown {
			oldLine, newLine := firstDifference(before[name], after[name])
			fmt.Fprintf(&text, "%s\n  - %.300s\n  + %.300s\n", name, oldLine, newLine)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintln(&text, counts[what], what)
	}
	fmt.Fprintf(&text, "%d of %d plans are the same\n", len(both)-differing, len(both))
	return text.String(), differing == 0 && len(both) > 0
}

// firstDifference returns the first lines in which two different texts differ. One may be past its text's end, and empty.
func firstDifference(x, y string) (ofX, ofY string) {
	for ofX == ofY && x+y != "" {
		ofX, x, _ = strings.Cut(x, "\n")
		ofY, y, _ = strings.Cut(y, "\n")
	}
	return ofX, ofY
}
