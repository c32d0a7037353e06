package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
)

// reading is a gauge's value at one time. A gauge with a bound must stay within it, and any other must level off.
type reading struct {
	name  string
	value int64
	bound int64
	slack int64 // a rise that is only noise
}

type readings []reading

func (all readings) String() string {
	var parts []string
	for _, r := range all {
		parts = append(parts, fmt.Sprintf("%s %d", r.name, r.value))
	}
	return strings.Join(parts, ", ")
}

// history holds each gauge's values, at even intervals.
type history struct {
	gauges readings
	values map[string][]int64
}

func (h *history) add(all readings) {
	if h.values == nil {
		h.values = map[string][]int64{}
	}
	for _, r := range all {
		if h.values[r.name] == nil {
			h.gauges = append(h.gauges, r)
		}
		h.values[r.name] = append(h.values[r.name], r.value)
	}
}

// thirds returns a gauge's median in each third of the run.
func (h *history) thirds(name string) (medians [3]int64) {
	values := h.values[name]
	for i := range medians {
		from := i * len(values) / 3
		part := slices.Sorted(slices.Values(values[from:max((i+1)*len(values)/3, from+1)]))
		medians[i] = part[len(part)/2]
	}
	return medians
}

// problems compares the last third with the second, since the caches fill in the first.
func (h *history) problems(judgeLevels bool) (problems []string) {
	var filling []string
	for _, g := range h.gauges {
		medians, most := h.thirds(g.name), slices.Max(h.values[g.name])
		switch {
		case g.bound > 0 && most > g.bound:
			problems = append(problems, fmt.Sprintf("%s reached %d, past its bound of %d", g.name, most, g.bound))
		case g.bound == 0 && judgeLevels && medians[2] > medians[1]+medians[1]/50+g.slack:
			problems = append(problems, fmt.Sprintf("%s did not level off: its medians are %v", g.name, medians))
		case g.bound > 0 && medians[1] < medians[2] && most == g.bound:
			filling = append(filling, g.name)
		}
	}
	if len(problems) > 0 && len(filling) > 0 {
		problems = append(problems, "the run may be too short for this machine, since these filled late: "+strings.Join(filling, ", "))
	}
	return problems
}

func (h *history) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "median of\tfirst third\tsecond\tlast\tmost\tbound\t")
	for _, g := range h.gauges {
		medians, bound := h.thirds(g.name), ""
		if g.bound > 0 {
			bound = fmt.Sprint(g.bound)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\t\n", g.name, medians[0], medians[1], medians[2], slices.Max(h.values[g.name]), bound)
	}
	table.Flush()
	return text.String()
}

func TestOnlyGrowthThatGoesOnIsAProblem(t *testing.T) {
	var h history
	for i := range int64(30) {
		h.add(readings{
			{name: "fills", value: 100 * min(i, 12)},
			{name: "wavers", value: 100 + i%7, slack: 7},
			{name: "leaks", value: 1000 + 3*i},
			{name: "bounded", value: i, bound: 29},
			{name: "overflows", value: i, bound: 28},
		})
	}
	if got := h.problems(true); len(got) != 3 || !strings.HasSuffix(got[2], ": bounded") ||
		!strings.HasPrefix(got[0], "leaks") || !strings.HasPrefix(got[1], "overflows") {
		t.Errorf("got %q", got)
	}
}
