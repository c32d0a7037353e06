package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/bench/results"
)

// highlight is a row of the chart.
type highlight struct {
	label, detail string
	gpu, cpu      string // the names of its rows in the results; empty if a suite has none
	inReadme      bool   // whether the README gives axle's own figures too
}

// highlights are what a user would ask about first, whether axle wins or loses.
var highlights = []highlight{
	{
		label: "Embed a text", detail: "MiniLM, 128 tokens", inReadme: true,
		gpu: "MiniLM, batch 1, input to output", cpu: "MiniLM, batch 1, input to output",
	},
	{
		label: "Classify 32 images", detail: "ResNet-18",
		gpu: "ResNet-18, batch 32, input to output", cpu: "ResNet-18, batch 32, input to output",
	},
	{
		label: "Generate a first text", detail: "a 135M Llama, 512 tokens", inReadme: true,
		gpu: "float16 135M Llama generating 512 tokens, first text, through the decoder",
		cpu: "135M Llama generating 512 tokens, first text, through the decoder",
	},
	{
		label: "Start and give a first result", detail: "MiniLM, in a new process", inReadme: true,
		gpu: "first result of MiniLM, batch 1", cpu: "first result of MiniLM, batch 1",
	},
	{
		label: "Sample a posterior", detail: "NUTS on eight schools",
		gpu: "NUTS on eight schools, 4096 chains", cpu: "NUTS on eight_schools",
	},
	{
		label: "Float32 matmul", detail: "sides of 4096 on the GPU, 2048 on the CPU",
		gpu: "matmul 4096×4096×4096", cpu: "matmul 2048×2048×2048",
	},
	{
		label: "Bfloat16 matmul", detail: "sides of 4096",
		gpu: "bfloat16 matmul 4096×4096×4096",
	},
	{
		label: "Bfloat16 attention", detail: "causal, 2048 tokens",
		gpu: "bfloat16 causal attention, 4×16 heads of 128, 2048×2048",
	},
}

// summary is the highlights that have been measured. Its arrays are in the order of deviceKinds.
type summary struct {
	machines [2]string
	lines    []line
}

var deviceKinds = [2]string{"GPU", "CPU"}

type line struct {
	highlight
	rows [2]*results.Row // nil where there is no ratio
}

// gpuTarget is the back end of the GPU's column: that which "auto" prefers, if it has been measured.
func gpuTarget(file *results.File) string {
	if slices.ContainsFunc(file.Runs, func(run results.Run) bool { return run.Target == "cuda" }) {
		return "cuda"
	}
	return "vulkan"
}

func highlightsOf(file *results.File) (s summary) {
	targets := [2]string{gpuTarget(file), "cpu"}
	var machines [2][]string
	for _, h := range highlights {
		l := line{highlight: h}
		for i, name := range [2]string{h.gpu, h.cpu} {
			row, run := file.Find(targets[i], name)
			if row == nil || len(row.Peers) == 0 {
				continue
			}
			l.rows[i] = row
			machine := fmt.Sprintf("%s (%s)", run.Device, run.Target)
			if run.Target == "cpu" {
				machine = fmt.Sprintf("%d threads of %s", run.Threads, run.Device)
			}
			if !slices.Contains(machines[i], machine) {
				machines[i] = append(machines[i], machine)
			}
		}
		if l.rows != [2]*results.Row{} {
			s.lines = append(s.lines, l)
		}
	}
	for i, names := range machines {
		s.machines[i] = strings.Join(names, " or ")
	}
	return s
}
