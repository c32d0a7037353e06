package mcmc

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle/internal/testing/need"
)

// madeUp returns a result with no variables yet, whose transitions are healthy.
func madeUp(chains, draws int) *Result {
	o, _ := Options{}.filled()
	r, rng := &Result{Chains: chains, Draws: draws, Metric: Diagonal, options: o}, rand.New(rand.NewPCG(1, 2))
	for range chains {
		transitions := make([]Transition, draws)
		for i := range transitions {
			transitions[i] = Transition{LogDensity: rng.NormFloat64(), Acceptance: 0.9, StepSize: 0.5, Energy: rng.NormFloat64(), Depth: 3, Steps: 7}
		}
		r.transitions = append(r.transitions, transitions)
	}
	return r
}

// with adds a variable. It calls value for each chain, and each element of each draw, in turn.
func (r *Result) with(name string, value func(chain, i int) float64, shape ...int) *Result {
	v := variable{name, shape, make([][]float64, r.Chains)}
	for chain := range v.values {
		v.values[chain] = make([]float64, r.Draws*v.size())
		for i := range v.values[chain] {
			v.values[chain][i] = value(chain, i)
		}
	}
	r.variables = append(r.variables, v)
	return r
}

// autoregressive gives draws that each keep a share of the last.
func autoregressive(share float64) func(chain, i int) float64 {
	rng, x := rand.New(rand.NewPCG(3, math.Float64bits(share))), 0.0
	return func(int, int) float64 {
		x = share*x + rng.NormFloat64()
		return x
	}
}

func sameFigures(t *testing.T, what string, got, want []float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool {
		return a == b || math.Abs(a-b) <= 1e-9*math.Abs(b) && !math.IsInf(b, 0) || math.IsNaN(a) && math.IsNaN(b)
	}) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func (s Stat) figures() []float64 {
	return []float64{s.Mean, s.SD, s.Q5, s.Median, s.Q95, s.MCSE, s.ESSBulk, s.ESSTail, s.RHat}
}

func TestSummaryMatchesRecordedDiagnostics(t *testing.T) {
	dir := filepath.Join("..", "..", "shared", "diagnostics")
	text := need.ReferenceData(t, filepath.Join(dir, "expected.json"))
	var expected struct {
		Chains int
		Draws  int `json:"draws_per_chain"`
		Files  map[string]struct {
			RHat float64
			Bulk float64 `json:"ess_bulk"`
			Tail float64 `json:"ess_tail"`
			MCSE float64 `json:"mcse_mean"`
		}
	}
	if err := json.Unmarshal(text, &expected); err != nil || len(expected.Files) == 0 {
		t.Fatalf("no files are listed: %v", err)
	}
	for name, want := range expected.Files {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		s := madeUp(expected.Chains, expected.Draws).with("x", func(chain, i int) float64 {
			x, err := strconv.ParseFloat(rows[1+chain*expected.Draws+i][2], 64)
			if err != nil {
				t.Fatal(err)
			}
			return x
		}).Summary()[0]
		sameFigures(t, name, []float64{s.RHat, s.ESSBulk, s.ESSTail, s.MCSE}, []float64{want.RHat, want.Bulk, want.Tail, want.MCSE})
	}
}

func TestSummaryNamesElementsAsStanDoes(t *testing.T) {
	r := madeUp(2, 1).with("mu", autoregressive(0)).with("none", nil, 0).with("z", autoregressive(0), 1).
		with("m", func(chain, i int) float64 { return float64(10*chain + i) }, 2, 3)
	var names []string
	for _, s := range r.Summary() {
		names = append(names, s.Name)
	}
	if got := strings.Join(names, " "); got != "mu z[1] m[1,1] m[1,2] m[1,3] m[2,1] m[2,2] m[2,3]" {
		t.Error(got)
	}
	sameFigures(t, "m[2,1]", append(slices.Concat(r.Series("m[2,1]")...), r.Summary()[5].Mean), []float64{3, 13, 8})
	if r.Series("m") != nil || r.Series("m[3,1]") != nil {
		t.Error("an element that does not exist has draws")
	}
}

func TestSummaryOfDegenerateDraws(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	constant := func(v float64) func(int, int) float64 { return func(int, int) float64 { return v } }
	for name, c := range map[string]struct {
		result *Result
		want   []float64
	}{
		"no draws":  {madeUp(4, 0).with("x", nil), slices.Repeat([]float64{nan}, 9)},
		"one draw":  {madeUp(1, 1).with("x", constant(2)), []float64{2, nan, 2, 2, 2, nan, nan, nan, nan}},
		"too short": {madeUp(1, 3).with("x", func(_, i int) float64 { return float64(i) }), []float64{1, 1, 0.1, 1, 1.9, nan, nan, nan, nan}},
		"constant":  {madeUp(2, 50).with("x", constant(0.1)), []float64{0.1, 0, 0.1, 0.1, 0.1, 0, 100, 100, nan}},
		"infinite":  {madeUp(2, 50).with("x", constant(inf)), []float64{inf, nan, inf, inf, inf, nan, 100, 100, nan}},
		"one NaN":   {madeUp(2, 50).with("x", func(chain, i int) float64 { return math.Sqrt(float64(i - chain)) }), slices.Repeat([]float64{nan}, 9)},
	} {
		sameFigures(t, name, c.result.Summary()[0].figures(), c.want)
		if text := c.result.String(); !strings.Contains(text, "NaN") {
			t.Errorf("%s prints as\n%s", name, text)
		}
	}
	if got := new(Result).String(); !strings.Contains(got, "there are 0") {
		t.Errorf("the zero Result prints as\n%s", got)
	}
}

func TestNestedRHat(t *testing.T) {
	// The groups' means are 2 and 8, of variance 18. In each, chains' means have variance 2, and so have their draws.
	r := madeUp(4, 2).with("x", func(chain, i int) float64 { return []float64{0, 2, 6, 8}[chain] + float64(2*i) })
	got, _ := r.NestedRHat(2)
	sameFigures(t, "by hand", got, []float64{math.Sqrt(1 + 18.0/4)})
	for _, groups := range []int{-2, 0, 1, 3, 8} {
		if _, err := r.NestedRHat(groups); err == nil {
			t.Errorf("4 chains make %d groups", groups)
		}
	}

	noise := autoregressive(0)
	r = madeUp(2048, 1).with("forgot", noise).with("remembers", func(chain, i int) float64 { return noise(chain, i) + float64(chain/256%2) })
	if got, _ = r.NestedRHat(8); !(got[0] < 1.01 && got[1] > 1.1) {
		t.Errorf("with one draw in each chain: %v", got)
	}
	got, _ = madeUp(4, 0).with("x", nil).NestedRHat(2)
	sameFigures(t, "no draws", got, []float64{math.NaN()})
}

func TestWarnings(t *testing.T) {
	noise := autoregressive(0)
	for want, spoil := range map[string]func(r *Result){
		"": func(r *Result) { r.with("constant", func(int, int) float64 { return 1 }) },
		"1 of 2000 transitions (0.05%) were divergent":  func(r *Result) { r.transitions[1][7].Divergent = true },
		"(0.05%) stopped at the maximum depth of 10":    func(r *Result) { r.transitions[3][0].Depth = 10 },
		"Some draws of y are NaN":                       func(r *Result) { r.with("y", func(_, i int) float64 { return math.Log(float64(i - 1)) }) },
		"disagree about y: R-hat":                       func(r *Result) { r.with("y", func(c, i int) float64 { return noise(c, i) * float64(1+c) }) },
		"about y[1], y[2], y[3], y[4], y[5] and 2 more": func(r *Result) { r.with("y", func(c, _ int) float64 { return float64(c) }, 7) },
		"sample size of y is below 400":                 func(r *Result) { r.with("y", autoregressive(0.9)) },
		"E-BFMI is below 0.3 in chain 3,": func(r *Result) {
			slow := autoregressive(0.95)
			for i := range r.transitions[2] {
				r.transitions[2][i].Energy = slow(2, i)
			}
		},
	} {
		r := madeUp(4, 500).with("x", autoregressive(0))
		spoil(r)
		if got := strings.Join(r.Warnings(), "\n"); !strings.Contains(got, want) || !strings.Contains(r.String(), want) || want == "" && got != "" {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestTableShowsTheDigitsThatMatter(t *testing.T) {
	for _, c := range []struct {
		v, sd float64
		want  string
	}{
		{4.3219, 3.3, "4.32"}, {1000.00123, 0.002, "1000.00123"}, {-98765.4, 2000, "-98765"}, {0, 1, "0.00"},
		{1.2341e-12, 2e-13, "1.234e-12"}, {2.5e20, 1e20, "2.50e+20"}, {0.25, 0, "0.25"}, {0.25, math.NaN(), "0.25"}, {math.Inf(-1), 1, "-Inf"},
	} {
		if got := formatter(c.sd)(c.v); got != c.want {
			t.Errorf("%v with sd %v prints as %s, want %s", c.v, c.sd, got, c.want)
		}
	}
}

func TestConcurrentSummaries(t *testing.T) {
	r := madeUp(4, 200).with("x", autoregressive(0.5), 9)
	want := madeUp(4, 200).with("x", autoregressive(0.5), 9).String()
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			clear(r.Summary())
			if got := r.String(); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
	readers.Wait()
}

func BenchmarkSummary(b *testing.B) {
	for name, r := range map[string]*Result{
		"4096 chains of 500 by 10": madeUp(4096, 500).with("x", autoregressive(0), 10),
		"4 slow chains of 1000000": madeUp(4, 1_000_000).with("x", autoregressive(0.99)),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				(&Result{Chains: r.Chains, Draws: r.Draws, variables: r.variables}).Summary()
			}
		})
	}
}
