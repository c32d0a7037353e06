package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// tables writes Markdown, and keeps the first error.
type tables struct {
	out     io.Writer
	section string
	err     error
}

func (t *tables) printf(format string, args ...any) {
	if t.err == nil {
		_, t.err = fmt.Fprintf(t.out, format, args...)
	}
}

func (t *tables) line(cells ...string) { t.printf("| %s |\n", strings.Join(cells, " | ")) }

// begin starts a table. A column of words has a name that begins with "<".
func (t *tables) begin(title string, columns ...string) {
	rule := "|"
	for i, name := range columns {
		align := "--:|"
		if columns[i] = strings.TrimPrefix(name, "<"); columns[i] != name {
			align = "---|"
		}
		rule += align
	}
	t.printf("\n### %s\n\n", title)
	t.line(columns...)
	t.printf("%s\n", rule)
}

func (t *tables) heading(r Report) {
	t.printf("%s, %s, with %d threads. Peers: %s.\nEach figure is the best round in %d × (%g s of warm-up and %d rounds of %g s).\n",
		r.Device, r.Driver, r.Threads, strings.Join(r.Peers, "; "), r.Turns, r.Method.Warmup, r.Method.Rounds, r.Method.Round)
}

// row writes a row, after the head of its table if it is the first. Repeated calls have a rate, and on a GPU memory.
func (t *tables) row(r Row, repeated, gpu bool) {
	var ours, peer, theirs, ratio, memory string
	var others []string
	if len(r.Axle.Costs) > 0 {
		ours = r.Axle.text(r.Unit)
	}
	for i, p := range r.Peers {
		if i == 0 {
			peer, theirs, ratio = p.Library, p.text(r.Unit), "**"+times(r.ratio(p))+"**"
			if low, high := times(p.best()/r.Axle.median()), times(p.median()/r.Axle.best()); low != high {
				ratio += fmt.Sprintf(" (%s–%s)", strings.TrimSuffix(low, "×"), strings.TrimSuffix(high, "×"))
			}
			if p.Bytes > 0 {
				memory = size(float64(r.Axle.Bytes)) + " / " + size(float64(p.Bytes))
			}
		}
		// Each library appears once, at its best. Its other variants are in the data file.
		if name := library(p.Library); !slices.ContainsFunc(r.Peers[:i], func(f Figure) bool { return library(f.Library) == name }) && i > 0 {
			others = append(others, name+" "+times(r.ratio(p)))
		}
	}
	for _, failure := range r.Failures {
		name, why, _ := strings.Cut(failure, ": ")
		if !strings.HasPrefix(why, "disagrees") {
			why = "failed"
		}
		others = append(others, name+" **"+strings.SplitN(why, ":", 2)[0]+"**")
	}
	rate := r.Rate
	if r.Share > 0 {
		rate += ", " + percent(r.Share)
	}

	columns := []string{"<work", "axle", "<fastest peer", "its figure", "ratio", "<goal", "<other peers"}
	cells := []string{r.Name, ours, peer, theirs, ratio, goalsText(r.Scores), strings.Join(others, ", ")}
	if repeated {
		columns, cells = slices.Insert(columns, 2, "rate, share of peak"), slices.Insert(cells, 2, rate)
		if gpu {
			columns, cells = append(columns, "memory: axle / peer"), append(cells, memory)
		}
	}
	if r.Section != t.section {
		t.section = r.Section
		t.begin(r.Section, columns...)
	}
	t.line(cells...)
}

// library is the name of a peer without the details of its variant.
func library(name string) string { return strings.SplitN(name, ",", 2)[0] }

func goalsText(scores []Score) string {
	var parts []string
	for _, s := range scores {
		text := strings.TrimSpace(s.Goal.text() + " " + s.Goal.Against)
		switch {
		case s.Peer == "" || s.Goal.Memory && s.Met:
		case s.Goal.Memory:
			parts = append(parts, "memory: "+verdict(false))
		case s.Goal.Mean:
			parts = append(parts, "in the mean")
		case s.Met && s.Ratio < s.Goal.Ratio:
			parts = append(parts, "met by its share")
		default:
			parts = append(parts, text+": "+verdict(s.Met))
		}
	}
	return strings.Join(parts, "; ")
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func (t *tables) kernels(rows []Row) {
	if !slices.ContainsFunc(rows, func(r Row) bool { return len(r.Kernels) > 0 }) {
		return
	}
	t.begin("Kernels", "<work", "<kernel", "launches", "time", "of the call", "of the bandwidth", "of the arithmetic peak")
	for _, r := range rows {
		var total float64
		for _, k := range r.Kernels {
			total += k.Seconds
		}
		for _, k := range r.Kernels {
			t.line(r.Name, k.Name, fmt.Sprint(k.Launches), scaled(k.Seconds, "s"), percent(k.Seconds/total), percent(k.Bandwidth), percent(k.Arithmetic))
		}
	}
}

// text gives the best round.
func (f Figure) text(unit string) string {
	switch unit {
	case "s":
		return scaled(f.best(), unit)
	case "B":
		return size(f.best())
	}
	return strings.Join(strings.Fields(scaled(1/f.best(), " "+unit)), " ")
}

func times(ratio float64) string {
	switch {
	case ratio >= 99.95:
		return fmt.Sprintf("%.0f×", ratio)
	case ratio >= 9.995:
		return fmt.Sprintf("%.1f×", ratio)
	}
	return fmt.Sprintf("%.2f×", ratio)
}

func percent(share float64) string {
	if share == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func size(bytes float64) string {
	if bytes < 10<<20 {
		return fmt.Sprintf("%.2f MiB", bytes/(1<<20))
	}
	return fmt.Sprintf("%.0f MiB", bytes/(1<<20))
}

// scaled prints three digits of x, with a metric prefix.
func scaled(x float64, unit string) string {
	prefixes := []string{"n", "µ", "m", "", "k", "M", "G", "T"}
	for x *= 1e9; x >= 999.5 && len(prefixes) > 1; x /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.3g %s%s", x, prefixes[0], unit)
}
