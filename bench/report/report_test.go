package main

import (
	"bytes"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/plot/text"

	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/internal/nuts"
	"github.com/axle/axle/bench/results"
	"github.com/axle/axle/bench/suites"
	"github.com/axle/axle/internal/testing/expect"
)

const root = "../.."

func committed(t *testing.T) *results.File {
	file, err := results.Read(filepath.Join(root, resultsPath))
	expect.OK(t, err)
	return file
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	outputs, err := generate(root, committed(t))
	expect.OK(t, err)
	for _, name := range []string{pagePath, chartPath, readmePath} {
		path := filepath.Join(root, name)
		got, err := os.ReadFile(path)
		expect.OK(t, err)
		if !bytes.Equal(got, outputs[path]) {
			t.Errorf("%s is not what %s gives; run: go run -C bench ./report", name, resultsPath)
		}
	}
}

func TestMergedFigureReachesEveryFile(t *testing.T) {
	copied := t.TempDir()
	for _, name := range []string{resultsPath, pagePath, readmePath} {
		content, err := os.ReadFile(filepath.Join(root, name))
		expect.OK(t, err)
		expect.OK(t, os.MkdirAll(filepath.Dir(filepath.Join(copied, name)), 0o700))
		expect.OK(t, os.WriteFile(filepath.Join(copied, name), content, 0o600))
	}
	row := results.Row{Section: "Models", Name: highlights[0].gpu, Unit: "s", Axle: results.Figure{Rounds: []float64{123}}}
	row.AddPeer(results.Figure{Library: "Abacus", Rounds: []float64{123 * 456}})
	row.Summarise()
	other := results.File{Runs: []results.Run{{Setup: results.Setup{Target: "cuda", Device: "Loom"}, Rows: []results.Row{row}}}}
	path := filepath.Join(copied, "other.json")
	expect.OK(t, other.Write(path))

	expect.OK(t, run(copied, []string{path}, ""))
	for name, want := range map[string]string{resultsPath: "Abacus", pagePath: "**456×**", chartPath: "456×", readmePath: "123 s"} {
		content, _ := os.ReadFile(filepath.Join(copied, name))
		if !strings.Contains(string(content), want) || !strings.Contains(string(content), "Loom") {
			t.Errorf("%s lacks %q or its machine", name, want)
		}
	}
}

func TestRunWithNoPlaceOnThePageIsRefused(t *testing.T) {
	_, err := writePage(&results.File{Runs: []results.Run{{Setup: results.Setup{Target: "vulkan:0"}}}})
	expect.Error(t, err, nil, "vulkan:0")
}

// A highlight that is not measured is left out, so a wrong name would go unseen.
func TestHighlightsNameWorkloads(t *testing.T) {
	file := committed(t)
	check := func(target, name string, suite []*harness.Workload) {
		row, _ := file.Find(target, name)
		if name != "" && row == nil && !slices.ContainsFunc(suite, func(w *harness.Workload) bool { return w.Name == name }) {
			t.Errorf("there is no %s workload %q", target, name)
		}
	}
	onGPU := suites.GPUSuite(1, "models")
	for _, j := range nuts.GPUJobs() {
		onGPU = append(onGPU, &harness.Workload{Name: j.Row()})
	}
	for _, h := range highlights {
		if strings.Contains(h.cpu, "generating") { // the command that measures those checks their names
			continue
		}
		check(gpuTarget(file), h.gpu, onGPU)
		check("cpu", h.cpu, suites.CPUSuite(1, "models"))
	}
}

func TestLabelsFitTheirColumn(t *testing.T) {
	for _, h := range highlights {
		if width := max(style(11, ink, text.XLeft).Width(h.label), style(8, grey, text.XLeft).Width(h.detail)); margin+width > namesWidth {
			t.Errorf("%q and %q need %v points", h.label, h.detail, width)
		}
	}
}

func TestLossTakesAsMuchRoomAsWin(t *testing.T) {
	withRatio := func(ratio float64) *results.Row { return &results.Row{Peers: []results.Figure{{Ratio: ratio}}} }
	data, err := drawChart(summary{lines: []line{{rows: [2]*results.Row{withRatio(3), withRatio(1.0 / 3)}}}}, "png")
	expect.OK(t, err)
	image, err := png.Decode(bytes.NewReader(data))
	expect.OK(t, err)
	pixels := map[color.Color]float64{}
	for y := range image.Bounds().Dy() {
		for x := range image.Bounds().Dx() {
			pixels[color.RGBAModel.Convert(image.At(x, y))]++
		}
	}
	if ratio := pixels[behind] / pixels[ahead]; !(0.85 < ratio && ratio < 1.15) {
		t.Errorf("a third has %v pixels, and three times has %v", pixels[behind], pixels[ahead])
	}
}
