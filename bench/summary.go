package bench

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// summary writes a line for each goal: the geometric mean of its rows' ratios, and their range.
// It is the table that the chart is made from.
func (t *tables) summary(report Report) {
	var goals []Goal
	for _, r := range report.Rows {
		for _, s := range r.Scores {
			if !slices.Contains(goals, s.Goal) {
				goals = append(goals, s.Goal)
			}
		}
	}
	if len(goals) == 0 {
		return
	}
	slices.SortStableFunc(goals, func(a, b Goal) int { return a.rank() - b.rank() })
	on := "CPU"
	if report.GPU {
		on = "GPU"
	}
	t.begin("Summary", "<work", "<on", "ratio", "worst row", "best row", "<against", "goal", "<result")
	for _, g := range goals {
		t.line(append([]string{g.Name, on}, summarise(g, report.Rows)...)...)
	}
}

// rank puts the goals against the fastest peer first, and memory last.
func (g Goal) rank() int {
	switch {
	case g.Memory:
		return 2
	case g.Against != "":
		return 1
	}
	return 0
}

func (g Goal) text() string { return fmt.Sprintf("%g×", math.Round(100*g.Ratio)/100) }

func summarise(g Goal, rows []Row) []string {
	var ratios []float64
	var peers []string
	var logs float64
	var missed, incomplete int
	for _, r := range rows {
		for _, s := range r.Scores {
			if s.Goal != g {
				continue
			}
			if s.Peer == "" || len(r.Failures) > 0 {
				incomplete++
			}
			if s.Peer == "" {
				continue
			}
			ratios, peers, logs = append(ratios, s.Ratio), append(peers, library(s.Peer)), logs+math.Log(s.Ratio)
			if !s.Met {
				missed++
			}
		}
	}
	if len(ratios) == 0 {
		return []string{"", "", "", "", g.text(), "not measured"}
	}
	mean := math.Exp(logs / float64(len(ratios)))
	result := verdict(missed == 0)
	if g.Mean {
		result = verdict(mean >= g.Ratio)
	} else if missed > 0 && len(ratios) > 1 {
		result += fmt.Sprintf(" in %d of %d", missed, len(ratios))
	}
	if incomplete > 0 {
		result += fmt.Sprintf("; a library is lacking in %d", incomplete)
	}
	slices.Sort(peers)
	return []string{times(mean), times(slices.Min(ratios)), times(slices.Max(ratios)), strings.Join(slices.Compact(peers), ", "), g.text(), result}
}
