// Chart draws docs/speed.svg from the summary tables in docs/performance.md, which compare prints.
//
//	go run -C bench ./chart
//	go run -C bench ./chart -o /tmp/speed.png
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The paths are from the folder bench.
const (
	page  = "../docs/performance.md"
	chart = "../docs/speed.svg"
)

func main() {
	source := flag.String("from", page, "the Markdown `file` with the tables")
	output := flag.String("o", chart, "the `file` to write, as .svg or .png")
	flag.Parse()
	if err := run(*source, *output); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func run(source, output string) error {
	text, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	lines, err := parse(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	image, err := render(lines, strings.TrimPrefix(filepath.Ext(output), "."))
	if err != nil {
		return err
	}
	return os.WriteFile(output, image, 0o666)
}
