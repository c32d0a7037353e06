package mcmcplot

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/axle/axle/internal/file/atomicfile"
	"github.com/axle/axle/mcmc"
)

const (
	mostRows             = 40
	pageWidth, rowHeight = 11 * vg.Inch, 2 * vg.Inch
)

// Save writes a .png, .svg or .pdf file, whole or not at all, with a density and a trace for each of up to 40 elements.
// A variable's name stands for all its elements, and no names for all variables.
func Save(path string, r *mcmc.Result, names ...string) error {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if !slices.Contains([]string{"png", "svg", "pdf"}, format) {
		return fmt.Errorf("mcmcplot: %s must end in .png, .svg or .pdf", path)
	} else if r == nil {
		return errNilResult
	}
	names = elements(r, names)
	if len(names) > mostRows || len(names) == 0 {
		return fmt.Errorf("mcmcplot: a page holds 1 to %d elements, not %d; name those that you want", mostRows, len(names))
	}
	rows := make([][]*plot.Plot, len(names))
	for i, name := range names {
		for _, plotOf := range []func(*mcmc.Result, string) (*plot.Plot, error){Density, Trace} {
			p, err := plotOf(r, name)
			if err != nil {
				return err
			}
			rows[i] = append(rows[i], p)
		}
	}
	page, err := draw.NewFormattedCanvas(pageWidth, rowHeight*vg.Length(len(rows)), format)
	if err != nil {
		return err
	}
	const gap = 4 * vg.Millimeter
	tiles := draw.Tiles{Rows: len(rows), Cols: 2, PadX: 2 * gap, PadY: gap, PadTop: gap, PadBottom: gap, PadLeft: gap, PadRight: gap}
	for i, canvases := range plot.Align(rows, tiles, draw.New(page)) {
		for j, c := range canvases {
			rows[i][j].Draw(c)
		}
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := page.WriteTo(w)
		return err
	})
}

// elements replaces each variable among the names by its elements.
func elements(r *mcmc.Result, names []string) (all []string) {
	if len(names) == 0 {
		names = r.Names()
	}
	for _, name := range names {
		if len(r.Shape(name)) == 0 {
			all = append(all, name)
			continue
		}
		for _, s := range r.Summary() {
			if strings.HasPrefix(s.Name, name+"[") {
				all = append(all, s.Name)
			}
		}
	}
	return all
}
