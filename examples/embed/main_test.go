package main

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/hub"
	"github.com/axle/axle/internal/testing/need"
)

func download(t *testing.T) string {
	need.Python(t) // keeps a plain "go test" off the network
	folder, err := hub.Folder(t.Context(), io.Discard, repository, "tokenizer.json", "onnx/model.onnx")
	if err != nil {
		need.Missing(t, "models", err.Error())
	}
	return folder
}

func TestSearchFindsTheSentenceOnTheSameSubject(t *testing.T) {
	folder := download(t)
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
	folder := download(t)
	e, err := newEmbedder(devicetest.Open(t, "cpu"), filepath.Join(folder, "tokenizer.json"), filepath.Join(folder, "onnx/model.onnx"))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestTokensAreThoseOfBERT(t *testing.T) {
	e := load(t)
	// [CLS] hello , world ! [SEP]
	want := append([]int64{101, 7592, 1010, 2088, 999, 102}, make([]int64, 10)...)
	if got := devicetest.Read[int64](t, e.tokens([]string{"Héllo, World!"})); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	// Nothing past the limit is read, not even the rest of a letter.
	want = append([]int64{101, 7592, 102}, make([]int64, 13)...)
	if got := devicetest.Read[int64](t, e.tokens([]string{strings.Repeat(" ", mostTextBytes-6) + "helloé, world"})); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
