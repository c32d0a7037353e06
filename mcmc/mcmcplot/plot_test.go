package mcmcplot

import (
	"bytes"
	"image/color"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/plot/plotter"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/mcmc"
)

func TestEstimateFollowsTheDensity(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		draw    func() float64
		density func(x float64) float64
	}{
		"normal":      {rng.NormFloat64, func(x float64) float64 { return math.Exp(-x*x/2) / math.Sqrt(2*math.Pi) }},
		"exponential": {rng.ExpFloat64, func(x float64) float64 { return math.Exp(-x) }},
		"uniform":     {rng.Float64, func(float64) float64 { return 1 }},
	} {
		draws := make([]float64, 200_000)
		for i := range draws {
			draws[i] = c.draw()
		}
		for _, p := range estimate(draws) {
			if want := c.density(p.X); !(math.Abs(p.Y-want) < 0.01+0.05*want) {
				t.Fatalf("the %s density at %v is %v, want %v", name, p.X, p.Y, want)
			}
		}
	}
}

func TestEnvelopeKeepsExcursions(t *testing.T) {
	points := make(plotter.XYs, 100_001)
	for i := range points {
		points[i].X = float64(i)
	}
	points[12345].Y, points[100_000].Y = -7, 9
	if kept := envelope(points); len(kept) > 2*buckets || !slices.Contains(kept, points[12345]) || !slices.Contains(kept, points[100_000]) {
		t.Errorf("%d points are kept, or an excursion is not", len(kept))
	}
}

func TestTicksAreRound(t *testing.T) {
	for want, ends := range map[string][2]float64{
		"-5 0 5 10": {-9, 14}, "0 0.1 0.2 0.3": {-0.01, 0.34}, "0.995 1 1.005 1.01": {0.992, 1.012}, "0 5e+20 1e+21": {0, 1.3e21},
	} {
		var labels []string
		for _, tick := range roundTicks(ends[0], ends[1]) {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("the ticks for %v are %s, want %s", ends, got, want)
		}
	}
}

func sample(t *testing.T, chains, draws int) *mcmc.Result {
	r, err := mcmc.Sample(t.Context(), devicetest.Open(t, "cpu"), mcmc.Model{
		Params:     []mcmc.Param{{Name: "z", Shape: []int{2}}},
		LogDensity: func(v mcmc.Values) *axle.Tensor { return dist.Normal(0, 1).LogProb(v["z"]).Sum() },
		Derived: func(v mcmc.Values) mcmc.Values {
			x := v["z"].Sum()
			return mcmc.Values{
				"constant": x.Mul(0).Add(1e20), "sometimes": x.Log(), "never": x.Exp().Neg().Log(), "huge": x.Mul(1000).Exp(),
				"narrow": x.Mul(1e-16).Add(1), "tiny": x.Mul(1e-250), "wide": x.BroadcastTo(mostRows + 1),
			}
		},
	}, mcmc.Options{Chains: chains, Warmup: 50, Draws: draws})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestSave(t *testing.T) {
	dir, r := t.TempDir(), sample(t, 3, 100)
	saved := func(file string, r *mcmc.Result, names ...string) []byte {
		path := filepath.Join(dir, file)
		if err := Save(path, r, names...); err != nil {
			t.Fatal(err)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	picture, err := png.Decode(bytes.NewReader(saved("z.PNG", r, "z")))
	if err != nil {
		t.Fatal(err)
	}
	seen := make(map[color.Color]bool)
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			seen[color.NRGBAModel.Convert(picture.At(x, y))] = true
		}
	}
	for chain, c := range colours[:4] {
		if seen[c] != (chain < r.Chains) {
			t.Errorf("of %d chains, chain %d is drawn: %v", r.Chains, chain+1, seen[c])
		}
	}
	if !bytes.HasPrefix(saved("z.pdf", r, "z[2]"), []byte("%PDF")) {
		t.Error("the .pdf is not a PDF")
	}
	for r, words := range map[*mcmc.Result][]string{r: {">z[1]<", ">z[2]<", ">huge<"}, sample(t, 20, 1): {"in 8 of 20 chains"}} {
		text := string(saved("odd.svg", r, "z", "constant", "sometimes", "huge", "narrow", "tiny"))
		for _, word := range words {
			if !strings.Contains(text, word) || strings.Contains(text, "NaN") {
				t.Errorf("the SVG lacks %q, or has a NaN", word)
			}
		}
	}

	dir = t.TempDir()
	path := filepath.Join(dir, "bad.png")
	for want, err := range map[string]error{
		`no element "z[0]"`:   Save(path, r, "z", "z[0]"),
		"never has no finite": Save(path, r, "never"),
		"not 49":              Save(path, r),
		"not 0":               Save(path, new(mcmc.Result)),
		"nil":                 Save(path, nil),
		".png, .svg or .pdf":  Save(path+".gif", r, "z"),
		"absent":              Save(filepath.Join(dir, "absent", "z.png"), r, "z[1]"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}
