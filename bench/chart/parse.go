package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// header is that of compare's summary.
var header = []string{"work", "on", "ratio", "worst row", "best row", "against", "goal", "result"}

var errNoTable = errors.New("no table has the columns " + strings.Join(header, ", "))

// line is one goal on one device.
type line struct {
	work, on, label          string
	ratio, worst, best, goal float64
}

// parse returns the measured lines of every summary table in a page of Markdown.
func parse(text string) (lines []line, err error) {
	inside := false
	for row := range strings.Lines(text) {
		row = strings.TrimSpace(row)
		cells := strings.Split(strings.Trim(row, "|"), "|")
		for i, cell := range cells {
			cells[i] = strings.Trim(cell, " *")
		}
		switch {
		case !inside || !strings.HasPrefix(row, "|"):
			inside = slices.Equal(cells, header)
		case len(cells) != len(header):
			return nil, fmt.Errorf("%q has %d cells, not %d", row, len(cells), len(header))
		case !strings.HasPrefix(cells[0], "--") && cells[2] != "":
			l := line{work: cells[0], on: cells[1], label: cells[2]}
			for column, x := range map[int]*float64{2: &l.ratio, 3: &l.worst, 4: &l.best, 6: &l.goal} {
				if *x, err = strconv.ParseFloat(strings.TrimSuffix(cells[column], "×"), 64); err != nil || !(*x > 0) || math.IsInf(*x, 0) {
					return nil, fmt.Errorf("%q in %q is not a ratio", cells[column], row)
				}
			}
			lines = append(lines, l)
		}
	}
	if len(lines) == 0 {
		return nil, errNoTable
	}
	return lines, nil
}
