package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
)

// modelFolder downloads the model. A plain "go test" stays off the network, and skips.
func modelFolder(t *testing.T) string {
	required := strings.Split(os.Getenv("AXLE_REQUIRE"), ",")
	if !slices.Contains(required, "models") && !slices.Contains(required, "all") {
		t.Skip("set AXLE_REQUIRE=models to download " + repository)
	}
	folder, err := download(t.Context(), io.Discard, "onnx/model.onnx")
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

func read(t *testing.T, x *axle.Tensor) []int64 {
	t.Helper()
	defer x.Close()
	values, err := axle.Read[int64](x)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestSearchFindsTheSentenceOnTheSameSubject(t *testing.T) {
	folder := modelFolder(t)
	for query, want := range map[string]string{
		"How do I bake bread?": "dough", "a napping kitten": "cat", strings.Repeat("stormy weather ", 400): "rain",
	} {
		var out strings.Builder
		if err := run(t.Context(), options{device: "cpu", folder: folder, query: query, top: 1}, &out, io.Discard); err != nil {
			t.Fatal(err)
		}
		if _, best, _ := strings.Cut(out.String(), "\n"); !strings.Contains(best, want) {
			t.Errorf("%.30q found %q", query, best)
		}
	}
}

func load(t *testing.T) *embedder {
	folder := modelFolder(t)
	dev, err := axle.Open("cpu")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := dev.Close(); err != nil {
			t.Error(err)
		}
	})
	e, err := newEmbedder(dev, filepath.Join(folder, "tokenizer.json"), filepath.Join(folder, "onnx/model.onnx"))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestTokensAreThoseOfBERT(t *testing.T) {
	e := load(t)
	// [CLS] hello , world ! [SEP]
	want := append([]int64{101, 7592, 1010, 2088, 999, 102}, make([]int64, 10)...)
	if got := read(t, e.tokens([]string{"Héllo, World!"})); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	// Nothing past the limit is read, not even the rest of a letter.
	want = append([]int64{101, 7592, 102}, make([]int64, 13)...)
	if got := read(t, e.tokens([]string{strings.Repeat(" ", mostTextBytes-6) + "helloé, world"})); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
