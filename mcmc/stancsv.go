package mcmc

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/axle/axle/internal/file/atomicfile"
)

// SaveStanCSV writes a file for each chain in CmdStan's format, which ArviZ (from_cmdstan) and stansummary read.
// It returns their paths: prefix_1.csv, prefix_2.csv and so on. No earlier file is replaced until all are written.
//
// The format has no quoting, and reads dots as indices. So in a name, all but letters and digits become "_",
// and "x" is added before one that starts with no letter, or after one that ends in "__" as the sampler's do.
func (r *Result) SaveStanCSV(prefix string) ([]string, error) {
	columns, header, err := r.stanColumns()
	paths := make([]string, r.Chains)
	for chain := range paths {
		paths[chain] = fmt.Sprintf("%s_%d.csv", prefix, chain+1)
	}
	if err == nil {
		err = atomicfile.WriteAll(paths, func(chain int, w io.Writer) error { return r.writeStanChain(w, chain, columns, header) })
	}
	if err != nil {
		return nil, fmt.Errorf("mcmc: SaveStanCSV: %w", err)
	}
	return paths, nil
}

// stanName also keeps a spreadsheet from taking a name for a number or a formula.
func stanName(name string) string {
	name = strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return c
		}
		return '_'
	}, name)
	if strings.IndexFunc(name, unicode.IsLetter) != 0 {
		name = "x" + name
	}
	if strings.HasSuffix(name, "__") {
		name += "x"
	}
	return name
}

// stanColumns lists the elements of every variable in Stan's order, which is column-major, and names them.
func (r *Result) stanColumns() (columns []column, header string, err error) {
	names := []string{"lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"}
	taken := make(map[string]string)
	for i, v := range r.variables {
		name := stanName(v.name)
		if other, ok := taken[name]; ok {
			return nil, "", fmt.Errorf("%q and %q would both be written as %s; rename one", other, v.name, name)
		}
		taken[name] = v.name
		for rest := range v.size() {
			c := column{variable: &r.variables[i]}
			for _, d := range v.shape {
				c.offset, rest = c.offset*d+rest%d, rest/d
			}
			columns, names = append(columns, c), append(names, strings.Join(slices.Insert(c.index(), 0, name), "."))
		}
	}
	return columns, strings.Join(names, ","), nil
}

const stanPreamble = `# model = axle
# method = sample
#   sample
#     num_samples = %d
#     num_warmup = %d
#     save_warmup = 0
#     thin = 1
#     adapt
#       delta = %v
#     algorithm = hmc
#       hmc
#         engine = nuts
#           nuts
#             max_depth = %d
#         metric = %s
# id = %d
# random
#   seed = %d
%s
`

const stanTimes = `#
#  Elapsed Time: %.3f seconds (Warm-up)
#                %.3f seconds (Sampling)
#                %.3f seconds (Total)
#
`

func (r *Result) writeStanChain(w io.Writer, chain int, columns []column, header string) error {
	o, metric := r.options, "dense_e"
	if r.Metric == Diagonal {
		metric = "diag_e"
	}
	if _, err := fmt.Fprintf(w, stanPreamble, r.Draws, o.Warmup, o.TargetAccept, o.MaxDepth, metric, chain+1, o.Seed, header); err != nil {
		return err
	}
	var line []byte
	for i, t := range r.transitions[chain] {
		divergent := 0
		if t.Divergent {
			divergent = 1
		}
		line = appendFields(line[:0], t.LogDensity, t.Acceptance, t.StepSize)
		line = appendFields(fmt.Appendf(line, "%d,%d,%d,", t.Depth, t.Steps, divergent), t.Energy)
		for _, c := range columns {
			line = appendFields(line, c.values[chain][i*c.size()+c.offset])
		}
		line[len(line)-1] = '\n'
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(w, stanTimes, r.WarmupTime.Seconds(), r.SamplingTime.Seconds(), (r.WarmupTime + r.SamplingTime).Seconds())
	return err
}

// appendFields writes each value exactly, and a comma after it.
func appendFields(line []byte, values ...float64) []byte {
	for _, v := range values {
		line = append(strconv.AppendFloat(line, v, 'g', -1, 64), ',')
	}
	return line
}
