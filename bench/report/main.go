// Report generates docs/performance.md, docs/speed.svg and the README's table of figures from results.json.
// It first merges into results.json any files that are named, which "compare -json" wrote on another machine.
//
//	go run -C bench ./report
//	go run -C bench ./report -png /tmp/speed.png /tmp/gpu.json
//
// The page's text is in performance.md.tmpl.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/axle/axle/bench/results"
)

// The paths are from the repository's root.
const (
	resultsPath = "bench/results.json"
	pagePath    = "docs/performance.md"
	chartPath   = "docs/speed.svg"
	readmePath  = "README.md"
)

func main() {
	png := flag.String("png", "", "also draw the chart in this PNG `file`")
	flag.Parse()
	if err := run("..", flag.Args(), *png); err != nil {
		fmt.Fprintln(os.Stderr, "report:", err)
		os.Exit(1)
	}
}

func run(root string, more []string, png string) error {
	file, err := results.Read(filepath.Join(root, resultsPath))
	if err != nil {
		return err
	}
	for _, path := range more {
		other, err := results.Read(path)
		if err != nil {
			return err
		}
		for _, run := range other.Runs {
			for _, name := range file.Merge(run) {
				fmt.Fprintf(os.Stderr, "report: leaving out %q of %s, which has no ratio\n", name, path)
			}
		}
	}
	outputs, err := generate(root, file)
	if err != nil {
		return err
	}
	if png != "" {
		if outputs[png], err = drawChart(highlightsOf(file), "png"); err != nil {
			return err
		}
	}
	for path, content := range outputs {
		if err := os.WriteFile(path, content, 0o666); err != nil {
			return err
		}
	}
	return file.Write(filepath.Join(root, resultsPath))
}

// generate returns the content of each generated file, by its path.
func generate(root string, file *results.File) (map[string][]byte, error) {
	page, err := writePage(file)
	if err != nil {
		return nil, err
	}
	chart, err := drawChart(highlightsOf(file), "svg")
	if err != nil {
		return nil, err
	}
	readme, err := os.ReadFile(filepath.Join(root, readmePath))
	if err != nil {
		return nil, err
	}
	readme, err = withHeadlines(readme, highlightsOf(file))
	return map[string][]byte{
		filepath.Join(root, pagePath):   page,
		filepath.Join(root, chartPath):  chart,
		filepath.Join(root, readmePath): readme,
	}, err
}
