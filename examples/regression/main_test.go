package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/axle/axle/examples/regression/spreadsheet"
)

// With weak priors, the posterior means are close to the least-squares estimates.
func TestAgreesWithLeastSquares(t *testing.T) {
	o := options{path: "testdata/flats.csv", device: "cpu", plot: filepath.Join(t.TempDir(), "fit.svg"), selection: spreadsheet.Selection{Y: "price"}}
	content, err := os.ReadFile(o.path)
	if err != nil {
		t.Fatal(err)
	}
	var x, y []float64
	for _, line := range strings.Fields(string(content))[1:] {
		var area, age, floor, price float64
		if _, err := fmt.Sscanf(line, "%g,%g,%g,%g", &area, &age, &floor, &price); err != nil {
			t.Fatal(err)
		}
		x, y = append(x, 1, area, age, floor), append(y, price)
	}
	var want mat.VecDense
	if err := want.SolveVec(mat.NewDense(len(y), 4, x), mat.NewVecDense(len(y), y)); err != nil {
		t.Fatal(err)
	}

	var stdout strings.Builder
	if err := run(t.Context(), o, &stdout); err != nil {
		t.Fatal(err)
	}
	plot, _ := os.ReadFile(o.plot)
	for i, name := range []string{"intercept", "per area", "per age", "per floor"} {
		_, row, _ := strings.Cut(stdout.String(), "\n"+name)
		var mean, sd float64
		if _, err := fmt.Sscan(row, &mean, &sd); err != nil || !(math.Abs(mean-want.AtVec(i)) <= 0.15*sd) || !strings.Contains(string(plot), name) {
			t.Errorf("%s should be plotted, and near %v:\n%s", name, want.AtVec(i), &stdout)
		}
	}
}

func TestErrorsNameTheLineAndValue(t *testing.T) {
	for content, want := range map[string]string{
		"":                             "it is empty",
		"PK\x03\x04\x00":               "not a text file",
		"a,b\n1,2\n":                   `no row names "y" and another column; line 1 has ["a" "b"]`,
		"x,y\n":                        "at least 3 rows of data, and there are 0",
		"x,y,x\n1,2,3\n":               `line 1: two columns are named "x"`,
		"x,y\n1,2\n\n3,12 kg\n":        `line 4: y is "12 kg", not a plain number`,
		"x,y\n1,Inf\n":                 `line 2: y is "Inf", not a plain number`,
		"x,y\n1,1e999\n":               `line 2: y is "1e999", not a plain number`,
		"x,y\n1,2\nn/a,3\n":            `line 3: x is "n/a", a missing value`,
		"x,y\n1,2,5\n":                 `line 2: "5" is beyond the 2 named columns`,
		"x,y\n1,2\n\"3,4\n":            "line 3",
		"x;y\n1.234;2\n":               `line 2: x is "1.234", where the mark may be decimal or group thousands`,
		"x;y\n1,5;2\n2.5;3\n":          `line 3: x is "2.5", but the decimal mark is ',', as line 2 has in "1,5"`,
		",x,y\na,1,2\nTotal:,1,2\n":    `line 3: "Total:" looks like a summary`,
		"x,y\n0.1,1\n0.1,2\n0.1,3\n":   `"x" is 0.1 in every row`,
		"x,y\n1e200,1\n0.1,2\n0.1,3\n": `"x" are too large`,
	} {
		path := filepath.Join(t.TempDir(), "data.csv")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := run(t.Context(), options{path: path, device: "cpu", selection: spreadsheet.Selection{Y: "y"}}, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "data.csv") {
			t.Errorf("%q gives %v, want %s", content, err, want)
		}
	}
}
