package onnx_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/model"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90387606\n"

func TestBadFilesAreExplained(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	good := scaling(weight("w", 2, raw(2, 3)))
	nested := step("Neg", "x", "y")
	for range 40 {
		nested = step("If", "x", "y", graphAttribute("then_branch", nested))
	}
	for want, data := range map[string]proto{
		"cut short":               good[:len(good)/2],
		"Git LFS pointer":         []byte(lfsPointer),
		"takes 4398046511104":     scaling(weight("w", 1<<40, raw(1))),
		"over 2^40 elements":      scaling(weight("w", 1<<50)),
		"graphs are nested over":  modelOf(nested),
		"calls are nested over":   append(modelOf(step("local.F", "", "")), function("F", nodeFields("local.F", "", ""))...),
		"does not say which":      scaling(weight("w", 2, external())),
		`external data is "-1"`:   scaling(weight("w", 2, external("location", "w", "offset", "-1"))),
		"tensors of float8e4m3fn": modelOf(sub(5, integer(2, 17))),
	} {
		_, err := model.Load(d, write(t, data, t.TempDir(), "m.onnx"))
		wantError(t, err, want, "m.onnx")
	}
	if live := d.Stats().BuffersLive; live != 0 {
		t.Errorf("%d buffers are left", live)
	}
}

func TestEveryUnsupportedOpIsListedAndInspectStillWorks(t *testing.T) {
	path := write(t, modelOf(input("x"), weight("w", 1000, external("location", "absent")), step("Levitate", "x", "a"), step("Neg", "a", "b"),
		step("If", "b", "y", graphAttribute("then_branch", step("local.Vanish", "x", "c"))), output("y")), t.TempDir(), "m.onnx")
	_, err := model.Load(devicetest.Open(t, "cpu"), path)
	wantError(t, err, "Levitate (ai.onnx, opset 18)", "Vanish (local, opset 1)")
	if !errors.Is(err, axle.ErrUnsupported) {
		t.Errorf("%v is not ErrUnsupported", err)
	}
	info, err := model.Inspect(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"ONNX", "float32", "1000 elements in 4000 bytes", "If 1, Levitate 1, Neg 1, local.Vanish 1", "Vanish (local"} {
		if got := fmt.Sprint(info); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q", got, want)
		}
	}
}

func TestInspectSaysWhenItLeavesOutFreeSizes(t *testing.T) {
	for count, want := range map[int]string{16: "n14, n15", 17: "n14, n15, ...", 20: "n14, n15, ..."} {
		var sizes []proto
		for i := range count {
			sizes = append(sizes, sub(1, text(2, fmt.Sprint("n", i))))
		}
		x := sub(11, text(1, "x"), sub(2, sub(1, integer(1, 1), sub(2, sizes...))))
		info, err := model.Inspect(write(t, modelOf(x, step("Neg", "x", "y"), output("y")), t.TempDir(), "m.onnx"))
		if err != nil || !slices.ContainsFunc(info.Details, func(d model.Detail) bool { return d.Name == "free sizes" && strings.HasSuffix(d.Value, want) }) {
			t.Errorf("%d sizes: %v, %v", count, info.Details, err)
		}
	}
}

func TestExternalDataStaysInTheModelsFolder(t *testing.T) {
	d, root := devicetest.Open(t, "cpu"), t.TempDir()
	link := func(target string, path ...string) string {
		name := write(t, nil, path...)
		if err := os.Remove(name); err != nil {
			t.Fatal(err)
		}
		need.Symlink(t, target, name)
		return name
	}
	using := func(location string, more ...string) proto {
		return scaling(weight("w", 2, external(append(more, "location", location)...)))
	}
	data := littleEndian([]float32{1, 2, 3})
	outside := write(t, data, root, "outside")
	write(t, data, root, "m", "data", "w")
	write(t, []byte(lfsPointer), root, "m", "pointer")
	link(outside, root, "m", "escape")
	link(root, root, "m", "up")

	write(t, data, root, "hub", "blobs", "1")
	write(t, using("w", "offset", "4"), root, "hub", "blobs", "2")
	link("../../../blobs/1", root, "hub", "snapshots", "main", "onnx", "w")
	cached := link("../../../blobs/2", root, "hub", "snapshots", "main", "onnx", "model.onnx")
	for _, path := range []string{cached, write(t, using("data/w", "offset", "4", "length", "8"), root, "m", "m.onnx")} {
		m, err := model.Load(d, path)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := apply(t.Context(), d, m, 10, 100); !slices.Equal(got, []float32{20, 300}) {
			t.Errorf("%s: got %v, %v", path, got, err)
		}
	}

	for _, c := range []struct {
		model proto
		want  string
	}{
		{using("../outside"), "outside the model's folder"}, {using(outside), "outside the model's folder"},
		{using("escape"), "outside the model's folder"}, {using("up/outside"), "outside the model's folder"},
		{using("data"), "it is a directory"}, {using("absent"), `"absent"`}, {using("pointer"), "Git LFS pointer"},
		{using("data/w", "offset", "8"), "cut short"}, {using("data/w", "length", "12"), "takes 8 bytes"},
	} {
		_, err := model.Load(d, write(t, c.model, root, "m", "m.onnx"))
		wantError(t, err, c.want)
	}
	t.Chdir(filepath.Dir(cached))
	if _, err := model.Load(d, "model.onnx"); err != nil {
		t.Errorf("by a relative path: %v", err)
	}
}

// Repositories in a current cache share their content, so that a blob is itself a link.
func TestExternalDataInACacheOfSharedBlobs(t *testing.T) {
	d, root := devicetest.Open(t, "cpu"), t.TempDir()
	link := func(target, path string) string {
		path = filepath.Join(root, path)
		expect.OK(t, os.MkdirAll(filepath.Dir(path), 0o777))
		need.Symlink(t, filepath.FromSlash(target), path)
		return path
	}
	data := littleEndian([]float32{2, 3})
	for _, path := range []string{"hub/blobs/ab/ab1", "hub/repo/blobs/own", "hub/other/blobs/theirs", "hub/token", "hub/blobs/loose", "blobs/ab/ab1", "secret"} {
		write(t, data, root, path)
	}
	blobs := map[string]string{
		"shared": "../../blobs/ab/ab1", "own": "", "via": "../../blobs/cd/cd1",
		"other": "../../other/blobs/theirs", "token": "../../token", "loose": "../../blobs/loose", "above": "../../../blobs/ab/ab1",
	}
	link("../../../secret", "hub/blobs/cd/cd1")
	for name, target := range blobs {
		if target != "" {
			link(target, "hub/repo/blobs/"+name)
		}
		link("../../../blobs/"+name, "hub/repo/snapshots/main/onnx/"+name)
		file := scaling(weight("w", 2, external("location", name)))
		write(t, file, root, "hub/repo/blobs", name+".own")
		write(t, file, root, "hub/blobs/ef", name)
		link("../../blobs/ef/"+name, "hub/repo/blobs/"+name+".shared")
		for _, kept := range []string{".own", ".shared"} {
			m, err := model.Load(d, link("../../../blobs/"+name+kept, "hub/repo/snapshots/main/onnx/"+name+kept+".onnx"))
			if name != "shared" && name != "own" {
				wantError(t, err, "outside the model's folder")
				continue
			}
			expect.OK(t, err)
			expect.Same(t, expect.Must(apply(t.Context(), d, m, 10, 100)), []float32{20, 300})
		}
	}
	// A file that only lies in such a folder is not one of the cache's.
	_, err := model.Load(d, write(t, scaling(weight("w", 2, external("location", "shared"))), root, "hub/repo/snapshots/main/onnx/plain.onnx"))
	wantError(t, err, "outside the model's folder")
}
