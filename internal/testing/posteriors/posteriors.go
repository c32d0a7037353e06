// Package posteriors has the models of eight posteriors from posteriordb, for tests and benchmarks.
// Their data is not here: Load reads it from a folder with NAME/data.json for each.
package posteriors

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/mcmc"
)

// Posterior is a model with its data. Its JSON form is the data of the peers' program of its Family.
type Posterior interface {
	Family() string
	Model(d *axle.Device) mcmc.Model
}

// Names lists the posteriors by their names in posteriordb.
var Names = []string{
	"eight_schools-eight_schools_noncentered", "arK-arK", "diamonds-diamonds", "earnings-logearn_interaction",
	"kidiq-kidscore_interaction", "low_dim_gauss_mix-low_dim_gauss_mix", "mesquite-logmesquite", "sblrc-blr",
}

// Load reads one of Names.
func Load(folder, name string) (Posterior, error) {
	text, err := os.ReadFile(filepath.Join(folder, name, "data.json"))
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	err = json.Unmarshal(text, &fields)
	decode := func(key string, into any) {
		if failure := json.Unmarshal(fields[key], into); err == nil && failure != nil {
			err = fmt.Errorf("%s: %s: %w", name, key, failure)
		}
	}
	column := func(key string) (values []float64) {
		decode(key, &values)
		return values
	}
	var rows [][]float64

	var p Posterior
	switch slices.Index(Names, name) {
	case 0:
		p = Schools{8, column("y"), column("sigma")}
	case 1:
		const order = 5
		y := column("y")
		for t := order; t < len(y); t++ {
			rows = append(rows, slices.Clone(y[t-order:t]))
			slices.Reverse(rows[t-order])
		}
		p = newRegression(rows, y[min(order, len(y)):], "beta", prior{0, 0, 10}, prior{1, 0, 2.5}).withIntercept("alpha", prior{0, 0, 10})
	case 2:
		decode("X", &rows)
		p = newRegression(centred(rows), column("Y"), "b", prior{0, 0, 1}, prior{3, 0, 10}).withIntercept("Intercept", prior{3, 8, 10})
	case 3:
		p = newRegression(interacting(column("height"), column("male")), logs(column("earn")), "beta", prior{}, prior{})
	case 4:
		p = newRegression(interacting(column("mom_hs"), column("mom_iq")), column("kid_score"), "beta", prior{}, prior{1, 0, 2.5})
	case 5:
		y := column("y")
		p = mixture{len(y), y}
	case 6:
		var columns [][]float64
		for _, key := range []string{"diam1", "diam2", "canopy_height", "total_height", "density"} {
			columns = append(columns, logs(column(key)))
		}
		p = newRegression(design(append(columns, column("group"))...), logs(column("weight")), "beta", prior{}, prior{})
	case 7:
		decode("X", &rows)
		p = newRegression(rows, column("y"), "beta", prior{0, 0, 10}, prior{0, 0, 10})
	default:
		err = fmt.Errorf("there is no model for %q", name)
	}
	return p, err
}

func logs(values []float64) []float64 {
	for i, v := range values {
		values[i] = math.Log(v)
	}
	return values
}

// design returns rows of a one and the columns.
func design(columns ...[]float64) [][]float64 {
	rows := make([][]float64, len(columns[0]))
	for i := range rows {
		rows[i] = []float64{1}
		for _, c := range columns {
			rows[i] = append(rows[i], c[min(i, len(c)):min(i+1, len(c))]...)
		}
	}
	return rows
}

func interacting(x, y []float64) [][]float64 {
	rows := design(x, y)
	for i, row := range rows {
		rows[i] = append(row, row[1]*row[len(row)-1])
	}
	return rows
}

// centred drops the first column, and takes its mean from each other.
func centred(rows [][]float64) [][]float64 {
	means := make(map[int]float64)
	for _, row := range rows {
		for k, v := range row {
			means[k] += v / float64(len(rows))
		}
	}
	for i, row := range rows {
		for k := range row {
			row[k] -= means[k]
		}
		rows[i] = row[min(1, len(row)):]
	}
	return rows
}
