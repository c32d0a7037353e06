// Command plans records what the compiler makes of a corpus of programs, for hardware that the machine need not have,
// and compares two such records. A change that should only move code leaves the record the same.
//
//	plans [-run PATTERN] [-models FOLDER] [-kernels FOLDER] > RECORD
//	plans OLD NEW
//
// scripts/compare-plans does both, for two commits.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
)

func main() {
	log.SetFlags(0)
	run := flag.String("run", "", "record only the programs whose names match this `pattern`")
	models := flag.String("models", "", "also record the benchmarks' ONNX models, which are in this `folder`")
	kernels := flag.String("kernels", "", "write each kernel's listing to this `folder`, under its hash")
	flag.Parse()

	var err error
	switch flag.NArg() {
	case 0:
		out := bufio.NewWriter(os.Stdout)
		err = errors.Join(record(out, corpus(*models), *run, *kernels), out.Flush())
	case 2:
		err = compareFiles(os.Stdout, flag.Arg(0), flag.Arg(1))
	default:
		err = errors.New("give no arguments to make a record, or two records to compare them")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func record(w io.Writer, programs []program, pattern, kernelFolder string) error {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	planners := newPlanners(kernelFolder)
	for _, p := range programs {
		if !wanted.MatchString(p.name) {
			continue
		}
		if err := recordProgram(context.Background(), w, p, planners); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}
