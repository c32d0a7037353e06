// Package spreadsheet reads columns of numbers from the CSV files that spreadsheets save, in any of the usual
// encodings, separators and decimal marks. Its errors name the line, and the regression example's flag that would help.
package spreadsheet

import (
	"fmt"
	"slices"
	"strings"
)

// Selection says what to take from a file.
type Selection struct {
	Y           string   // the outcome's column; the header is the first row that names it
	X           []string // the predictors' columns; if there are none, all the others
	Decimal     byte     // '.' or ',', or 0 to infer it from the numbers
	SkipMissing bool     // leave out a row that lacks a value, in place of failing
}

// Column is a named column of finite numbers.
type Column struct {
	Name   string
	Values []float64
}

// Table holds the outcome's column, and then the predictors' in the order of their names.
type Table struct {
	Columns []Column
	Skipped int // the rows left out for a missing value
}

// cell is a field with its place, for messages.
type cell struct {
	line         int
	column, text string
}

func (c cell) String() string { return fmt.Sprintf("line %d: %s is %.60q", c.line, c.column, c.text) }

var (
	missing = []string{"", "NA", "N/A", "#N/A", "NaN", "null", "None", "-", ".", "?"}
	totals  = []string{"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}
)

// Read returns the selected columns of a file's content.
func Read(content []byte, s Selection) (t Table, err error) {
	text, err := decode(content)
	if err != nil {
		return t, err
	}
	rows, separator, err := split(text, s.Y)
	if err != nil {
		return t, err
	}
	header := rows[0]
	places, err := s.places(header)
	if err != nil {
		return t, err
	}
	var cells []cell // row by row
	for _, r := range rows[1:] {
		if err := checkRow(r, header); err != nil {
			return t, err
		}
		own := make([]cell, len(places))
		for i, at := range places {
			if own[i] = (cell{line: r.line, column: header.cells[at]}); at < len(r.cells) {
				own[i].text = r.cells[at]
			}
		}
		if i := slices.IndexFunc(own, func(c cell) bool { return indexOf(missing, c.text) >= 0 }); i < 0 {
			cells = append(cells, own...)
		} else if t.Skipped++; !s.SkipMissing {
			return t, fmt.Errorf("%v, a missing value; fill it in, or leave such rows out with --skip-missing", own[i])
		}
	}
	values, err := numbers(cells, s.Decimal, separator)
	for i, at := range places {
		c := Column{Name: header.cells[at]}
		for j := i; j < len(values); j += len(places) {
			c.Values = append(c.Values, values[j])
		}
		t.Columns = append(t.Columns, c)
	}
	return t, err
}

// places finds the chosen columns in the header, the outcome first.
func (s Selection) places(header row) ([]int, error) {
	y := indexOf(header.cells, s.Y)
	places := []int{y}
	for _, name := range s.X {
		at := indexOf(header.cells, name)
		if at < 0 || header.cells[at] == "" {
			return nil, fmt.Errorf("line %d: no column is named %q; there are %q", header.line, name, filled(header.cells))
		} else if slices.Contains(places, at) {
			return nil, fmt.Errorf("the column %q is chosen twice", name)
		}
		places = append(places, at)
	}
	for at, name := range header.cells {
		if len(s.X) == 0 && name != "" && at != y { // a column with no name holds row numbers, or nothing
			places = append(places, at)
		}
	}
	for _, at := range places {
		if name := header.cells[at]; slices.Index(header.cells, name) < at || slices.Contains(header.cells[at+1:], name) {
			return nil, fmt.Errorf("line %d: two columns are named %q; rename one", header.line, name)
		}
	}
	// The summary lists the slopes by name, and std_slope should follow it.
	slices.SortFunc(places[1:], func(a, b int) int { return strings.Compare(header.cells[a], header.cells[b]) })
	return places, nil
}

// checkRow refuses a row whose numbers could be read, but would not be an observation's.
func checkRow(r, header row) error {
	named := len(header.cells)
	for header.cells[named-1] == "" {
		named--
	}
	if extra := filled(r.cells[min(named, len(r.cells)):]); len(extra) > 0 {
		return fmt.Errorf("line %d: %.60q is beyond the %d named columns; quote any value that contains the separator", r.line, extra[0], named)
	}
	if label := filled(r.cells)[0]; indexOf(totals, strings.TrimSuffix(label, ":")) >= 0 {
		return fmt.Errorf("line %d: %q looks like a summary of other rows; delete the line", r.line, label)
	}
	return nil
}
