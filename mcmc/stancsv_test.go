package mcmc

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

func TestArviZReadsTheFilesAndAgrees(t *testing.T) {
	python, noise := need.Python(t, "arviz"), autoregressive(0)
	var results []*Result
	var args []string
	for _, size := range [][2]int{{3, 301}, {2, 4}, {40, 11}} {
		r := madeUp(size[0], size[1]).with("mixes", autoregressive(0.3)).with("slow", autoregressive(0.99)).with("antithetic", autoregressive(-0.8)).
			with("ties", func(c, i int) float64 { return math.Round(noise(c, i)) }).
			with("close", func(c, i int) float64 { return 1e3 + 1e-3*noise(c, i) }).
			with("closer", func(c, i int) float64 { return 1 + 1e-7*noise(c, i) }).
			with("m", func(c, i int) float64 { return float64(i%6) + math.Exp(noise(c, i)) }, 2, 3)
		r.transitions[1][2].Divergent = true
		dir := t.TempDir()
		if _, err := r.SaveStanCSV(filepath.Join(dir, "fit")); err != nil {
			t.Fatal(err)
		}
		results, args = append(results, r), append(args, dir)
	}
	cmd := exec.CommandContext(t.Context(), python, append([]string{"testdata/summarise.py"}, args...)...)
	cmd.Stderr = os.Stderr
	text, err := cmd.Output()
	var answers []struct {
		Figures   map[string][]string
		BFMI      []float64
		Divergent [][]int
		Steps     int
	}
	if err != nil || json.Unmarshal(text, &answers) != nil || len(answers) != len(results) {
		t.Fatalf("%v: %s", err, text)
	}
	for i, r := range results {
		want := answers[i]
		for _, s := range r.Summary() {
			var figures []float64
			for _, text := range want.Figures[s.Name] {
				v, _ := strconv.ParseFloat(text, 64)
				figures = append(figures, v)
			}
			sameFigures(t, s.Name+" of "+strconv.Itoa(r.Draws), append(s.figures(), s.MCSESD), figures)
		}
		sameFigures(t, "E-BFMI", []float64{bfmi(r.transitions[0])}, want.BFMI[:1])
		if d := want.Divergent; len(d) != 1 || d[0][0] != 1 || d[0][1] != 2 || want.Steps != 7*r.Chains*r.Draws {
			t.Errorf("ArviZ finds divergences at %v, and %d steps", d, want.Steps)
		}
	}
}

func TestStanCSVNamesStayText(t *testing.T) {
	r := madeUp(1, 1)
	for _, name := range []string{"=1+2", "a,b\n#", "x.1", "lp__", "007", "σ", `@"q"`, "-\x1b[2J\u202e\r"} {
		r.with(name, func(int, int) float64 { return math.Inf(-1) })
	}
	paths, err := r.with("m", func(_, i int) float64 { return float64(i) }, 2, 2).SaveStanCSV(filepath.Join(t.TempDir(), "fit"))
	if err != nil {
		t.Fatal(err)
	}
	expect.PlainText(t, r)
	text, err := os.ReadFile(paths[0])
	for _, want := range []string{"energy__,x_1_2,a_b__x,x_1,lp__x,x007,σ,x__q_,x___2J__x,m.1.1,m.2.1,m.1.2,m.2.2\n", ",-Inf,0,2,1,3\n"} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %q in\n%s%v", want, text, err)
		}
	}
}

func TestStanCSVFailuresLeaveNothing(t *testing.T) {
	dir, r := t.TempDir(), madeUp(2, 3).with("a b", autoregressive(0))
	if paths, err := r.SaveStanCSV(filepath.Join(dir, "absent", "fit")); err == nil || !strings.Contains(err.Error(), "fit_1.csv") || paths != nil {
		t.Errorf("got %v, %v", paths, err)
	}
	if _, err := r.with("a.b", autoregressive(0)).SaveStanCSV(filepath.Join(dir, "fit")); err == nil || !strings.Contains(err.Error(), `"a b" and "a.b"`) {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}
