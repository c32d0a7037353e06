package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/axle/axle/bench/results"
)

//go:embed performance.md.tmpl
var pageTemplate string

// writePage fills in the template. It fails if the page has no place for some run.
func writePage(file *results.File) ([]byte, error) {
	shown := map[string]bool{}
	tables := func(target string) string {
		shown[target] = true
		var runs []results.Run
		for _, run := range file.Runs {
			if run.Target == target {
				runs = append(runs, run)
			}
		}
		return strings.TrimSpace(results.Markdown(runs...))
	}
	page, err := template.New("page").Funcs(template.FuncMap{"tables": tables}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if err := page.Execute(&out, nil); err != nil {
		return nil, err
	}
	for _, run := range file.Runs {
		if !shown[run.Target] {
			return nil, fmt.Errorf("performance.md.tmpl has no tables for the target %q", run.Target)
		}
	}
	return out.Bytes(), nil
}

// The README's table lies between these lines.
const (
	headlinesStart = "<!-- bench/report generates this table. -->\n"
	headlinesEnd   = "<!-- End of the generated table. -->\n"
)

// withHeadlines returns the README with a current table of axle's own figures.
func withHeadlines(readme []byte, s summary) ([]byte, error) {
	before, rest, _ := strings.Cut(string(readme), headlinesStart)
	_, after, found := strings.Cut(rest, headlinesEnd)
	if !found {
		return nil, fmt.Errorf("%s lacks the lines %q and %q", readmePath, headlinesStart, headlinesEnd)
	}
	table := fmt.Sprintf("| axle's own figure | %s | %s |\n|---|--:|--:|\n", s.machines[0], s.machines[1])
	for _, l := range s.lines {
		if !l.inReadme {
			continue
		}
		var figures [2]string
		for i, row := range l.rows {
			if row != nil {
				figures[i] = results.Quantity(row.Axle.Value, row.Unit)
			}
		}
		table += fmt.Sprintf("| %s (%s) | %s | %s |\n", l.label, l.detail, figures[0], figures[1])
	}
	return []byte(before + headlinesStart + "\n" + table + "\n" + headlinesEnd + after), nil
}
