// Regression fits a Bayesian linear regression to the columns of a CSV file, and prints the summary of the posterior.
//
//	go run ./examples/regression --y price examples/regression/testdata/flats.csv
//	go run ./examples/regression --y price --x area --x age --skip-missing --plot fit.png FILE
//
// The header is the first row that has the name given by --y. Fields may be separated by commas, semicolons,
// tabs or bars, and numbers may have a decimal point or comma, and grouped thousands.
// The flats in the sample file are made up.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/axle/axle"
	"github.com/axle/axle/examples/regression/spreadsheet"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/mcmc/mcmcplot"
)

type options struct {
	path, device, plot, csv string
	seed                    uint64
	selection               spreadsheet.Selection
}

func main() {
	var o options
	flag.StringVar(&o.selection.Y, "y", "", "the `column` to predict (required)")
	flag.Func("x", "a `column` to predict from; repeat it for several (default: all the others)", func(name string) error {
		o.selection.X = append(o.selection.X, name)
		return nil
	})
	flag.Func("decimal", "the decimal `mark`, point or comma, if the numbers leave it in doubt", func(name string) error {
		o.selection.Decimal = map[string]byte{"point": '.', "comma": ','}[name]
		if o.selection.Decimal == 0 {
			return errors.New("it is point or comma")
		}
		return nil
	})
	flag.BoolVar(&o.selection.SkipMissing, "skip-missing", false, "leave out the rows that lack a value")
	flag.StringVar(&o.device, "device", "cpu", `where to sample; "axle devices" lists the choices`)
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the sampler")
	flag.StringVar(&o.plot, "plot", "", "draw the coefficients in this `file`: .png, .svg or .pdf")
	flag.StringVar(&o.csv, "csv", "", "save the draws as Stan CSV files, `prefix`_1.csv and so on")
	flag.Parse()
	if o.path = flag.Arg(0); flag.NArg() != 1 || o.selection.Y == "" {
		fmt.Fprintln(os.Stderr, "usage: regression --y COLUMN [options] FILE")
		flag.PrintDefaults()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, stdout io.Writer) error {
	content, err := os.ReadFile(o.path)
	if err != nil {
		return err
	}
	table, err := spreadsheet.Read(content, o.selection)
	if err != nil {
		return fmt.Errorf("%s: %w", o.path, err)
	}
	data, err := standardise(table.Columns)
	if err != nil {
		return fmt.Errorf("%s: %w", o.path, err)
	}
	dev, err := axle.Open(o.device)
	if err != nil {
		return err
	}
	defer dev.Close()

	result, err := mcmc.Sample(ctx, dev, model(dev, data), mcmc.Options{Seed: o.seed})
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%s, from %d rows (%d left out for missing values)\n", data[0].name, len(data[0].values), table.Skipped)
	fmt.Fprintf(stdout, "The std_ rows are in standard deviations of the columns, and the others in their own units.\n%v\n", result)
	if o.csv != "" {
		_, err = result.SaveStanCSV(o.csv)
	}
	if err == nil && o.plot != "" {
		err = mcmcplot.Save(o.plot, result, result.Names()[len(params(data)):]...)
	}
	return err
}
