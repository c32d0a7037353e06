package text

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/hub"
)

// In this model bread is (4, 0), dough (4, 3), rain (0, 4) and storm (-3, 4). Other tokens are zero, and the limit is 16.
const tiny = "testdata/tiny"

func tinyWith(t *testing.T, files ...string) string { return copyWith(t, tiny, files...) }

// copyWith copies a model, and replaces files, given their names and contents in turn. An empty one is removed.
func copyWith(t *testing.T, model string, files ...string) string {
	folder := t.TempDir()
	expect.OK(t, os.CopyFS(folder, os.DirFS(model)))
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(folder, file[0])
		expect.OK(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(file[1]), 0o666)))
		if file[1] == "" {
			expect.OK(t, os.Remove(path))
		}
	}
	return folder
}

func embed(t *testing.T, d *axle.Device, name string, opts []Option, texts ...string) [][]float32 {
	e := expect.Must(LoadEmbedder(t.Context(), d, name, opts...))
	defer e.Close()
	return expect.Must(e.Embed(t.Context(), texts...))
}

func TestOptions(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for want, opts := range map[[2]float32][]Option{
			{1, 1}: nil, {4, 4}: {Pooling("max")}, {0, 0}: {Pooling("cls"), Normalize()}, {1.6, 1.4}: {Prompt("dough ")},
			{2, 0}: {MaxTokens(4), Truncate(), Prompt("bread x "), Pooling("mean_sqrt_len_tokens")},
		} {
			near(t, embed(t, d, tiny, opts, "Bread rain"), [][]float32{want[:]}, 1e-6)
		}
		near(t, embed(t, d, tiny+"/model.onnx", []Option{Normalize()}, "storm", "dough"), [][]float32{{-0.6, 0.8}, {0.8, 0.6}}, 1e-6)
		expect.Same(t, len(embed(t, d, tiny, nil)), 0)
	})
}

func TestATextPastTheLimitIsAnError(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	e := expect.Must(LoadEmbedder(t.Context(), d, tiny))
	defer e.Close()
	launches := d.Stats().Launches
	_, err := e.Embed(t.Context(), strings.Repeat("rain ", 14), strings.Repeat("rain ", 15))
	long, _ := errors.AsType[*TooLongError](err)
	expect.Same(t, long, &TooLongError{Index: 1, Tokens: 17, Limit: e.MaxTokens()})
	expect.Same(t, d.Stats().Launches, launches)
}

func TestClassifierNamesItsLabels(t *testing.T) {
	c := expect.Must(LoadClassifier(t.Context(), devicetest.Open(t, "cpu"), tinyWith(t, "config.json", "\uFEFF"+`{"id2label": {"0": "topical"}}`)))
	defer c.Close()
	expect.Same(t, c.Labels(), []string{"topical"})
	near(t, expect.Must(c.Classify(t.Context(), "other", "dough")), [][]float32{{0.5}, {1}}, 1e-6)
}

func TestLoadingSaysWhatIsWrong(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	module := func(kind string) string {
		return `[{"path": "1", "type": "sentence_transformers.models.` + kind + `"}]`
	}
	for want, files := range map[string][]string{
		"no tokenizer.json":        {"tokenizer.json", ""},
		"cut short":                {"tokenizer.json", "{"},
		"optimum-cli":              {"model.onnx", ""},
		"config.json: ":            {"config.json", `{"max_position_embeddings": "many"}`},
		"models.LSTM":              {"modules.json", module("LSTM")},
		"needs 1/config.json":      {"modules.json", module("Pooling")},
		`pooling "median"`:         {"modules.json", module("Pooling"), "1/config.json", `{"pooling_mode": "median"}`},
		"no model.safetensors":     {"modules.json", module("Dense"), "1/config.json", `{}`},
		"evil.Tanh":                {"modules.json", module("Dense"), "1/config.json", `{"activation_function": "evil.Tanh"}`},
		"outside the model's":      {"modules.json", strings.Replace(module("Pooling"), `"1"`, `"../x"`, 1)},
		"limit of 2 tokens":        {"sentence_bert_config.json", `{"max_seq_length": 2}`},
		`"attention_masq", int64[`: {"model.onnx", strings.ReplaceAll(string(expect.Must(os.ReadFile(tiny+"/model.onnx"))), "_mask", "_masq")},
	} {
		folder := tinyWith(t, files...)
		expect.Error(t, expect.Failure(LoadEmbedder(t.Context(), d, folder)), nil, folder, want)
	}
	expect.Error(t, expect.Failure(LoadEmbedder(t.Context(), d, "owner/name")), fs.ErrNotExist, "hf:owner/name")
	expect.Error(t, expect.Failure(LoadEmbedder(t.Context(), d, tiny, MaxTokens(17))), nil, "17 tokens", "to 16")
	expect.Error(t, expect.Failure(LoadEmbedder(t.Context(), nil, tiny)), nil)
	expect.Error(t, expect.Failure(LoadReranker(t.Context(), d, tiny, Normalize())), nil, "for an embedder")
	noLogits := tinyWith(t, "model.onnx", strings.ReplaceAll(string(expect.Must(os.ReadFile(tiny+"/model.onnx"))), "logits", "others"))
	expect.Error(t, expect.Failure(LoadReranker(t.Context(), d, noLogits)), nil, "may be an embedder")
	expect.Same(t, devicetest.BuffersLive(t, d), 0)
}

func TestAModelOnTheHubCostsOneRequestOnceCached(t *testing.T) {
	files := map[string]string{
		"modules.json":  `[{"path": "1", "type": "sentence_transformers.models.Pooling"}]`,
		"1/config.json": `{"pooling_mode_max_tokens": true}`,
	}
	for from, to := range map[string]string{"model.onnx": "onnx/model.onnx", "tokenizer.json": "tokenizer.json"} {
		files[to] = string(expect.Must(os.ReadFile(filepath.Join(tiny, from))))
	}
	s, d := hub.Serve(t, files), devicetest.Open(t, "cpu")
	check := func(name string) { expect.Same(t, embed(t, d, name, nil, "bread rain"), [][]float32{{4, 4}}) }
	check("hf:owner/name")
	s.Requests()
	check("hf:owner/name/onnx/model.onnx")
	expect.Same(t, len(s.Requests()), 1)
	check(expect.Must(filepath.Glob(s.Cache + "/*/snapshots/*/onnx/model.onnx"))[0])
	t.Setenv("HF_HUB_OFFLINE", "1")
	check("hf:owner/name")
	expect.Same(t, len(s.Requests()), 0)
}

// An export is often saved as onnx, in a project that has files of its own.
func TestTheFilesBesideAModelComeFirst(t *testing.T) {
	project := tinyWith(t, "model.onnx", "", "config.json", "not JSON",
		"tokenizer.json", strings.Replace(string(expect.Must(os.ReadFile(tiny+"/tokenizer.json"))), "bread", "other", 1))
	expect.OK(t, os.CopyFS(filepath.Join(project, "onnx"), os.DirFS(tiny)))
	d := devicetest.Open(t, "cpu")
	for _, name := range []string{"onnx/model.onnx", "onnx", "."} {
		expect.Same(t, embed(t, d, filepath.Join(project, name), nil, "bread rain"), [][]float32{{1, 1}})
	}
}

func TestConcurrentCallsCancellingAndClosing(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	e := expect.Must(LoadEmbedder(t.Context(), d, tiny))
	var texts []string
	var want [][]float32
	for i := range 700 {
		texts, want = append(texts, strings.Repeat("rain ", i%15)), append(want, []float32{0, float32(4*(i%15)) / float32(i%15+2)})
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Error(t, expect.Failure(e.Embed(cancelled, texts...)), context.Canceled)

	var callers sync.WaitGroup
	got := make([][][]float32, 8)
	started := make(chan bool, len(got))
	for i := range got {
		callers.Go(func() {
			for {
				vectors, err := e.Embed(t.Context(), texts[i*90:]...)
				if got[i] == nil {
					got[i] = vectors
					started <- true
				}
				if err != nil {
					expect.Error(t, err, axle.ErrClosed)
					return
				}
			}
		})
	}
	for range got {
		<-started
	}
	expect.OK(t, errors.Join(e.Close(), e.Close()))
	callers.Wait()
	for i, vectors := range got {
		near(t, vectors, want[i*90:], 1e-6)
	}
	expect.Same(t, devicetest.BuffersLive(t, d), 0)
}

func TestBatchesSpendLittleOnPadding(t *testing.T) {
	r, b := rand.New(rand.NewPCG(1, 2)), cpuBatching
	b.limit = 510
	for name, length := range map[string]func() int{
		"uniform":    func() int { return 1 + r.IntN(510) },
		"sentences":  func() int { return min(8+int(20*r.ExpFloat64()), 510) },
		"a few long": func() int { return []int{510, 16}[min(r.IntN(50), 1)] },
	} {
		for _, count := range []int{30, 1000, 10000} {
			lengths, total := make([]int, count), 0
			for i := range lengths {
				lengths[i] = length()
				total += lengths[i]
			}
			padded, seen := 0, map[int]bool{}
			for _, batch := range b.plan(lengths) {
				padded += batch.rows * batch.width
				for _, i := range batch.texts {
					if seen[i] || lengths[i] > batch.width || batch.width > b.limit || len(batch.texts) > batch.rows {
						t.Fatalf("%s: text %d of length %d is in %+v", name, i, lengths[i], batch)
					}
					seen[i] = true
				}
			}
			if most := map[int]float64{30: 1.3, 1000: 1.15, 10000: 1.03}[count]; len(seen) != count || float64(padded) > most*float64(total) {
				t.Errorf("%s: %d of %d texts, with %d tokens padded to %d", name, len(seen), count, total, padded)
			}
		}
	}
}

func TestTheFirstOfSeveralLongTextsIsNamed(t *testing.T) {
	e := expect.Must(LoadEmbedder(t.Context(), devicetest.Open(t, "cpu"), "testdata/tiny", MaxTokens(6)))
	defer e.Close()
	texts := slices.Repeat([]string{"rain"}, 1000)
	for i := 255; i < len(texts); i++ {
		texts[i] = strings.Repeat("rain ", 9)
	}
	expect.Error(t, expect.Failure(e.Embed(t.Context(), texts...)), nil, "text 255 has 11 tokens")
}

func TestTokensOfSeveralCallsRunTogether(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	e, r := expect.Must(LoadEmbedder(t.Context(), d, "testdata/tiny")), expect.Must(LoadReranker(t.Context(), d, "testdata/tiny"))
	defer e.Close()
	defer r.Close()
	first, second := expect.Must(e.Tokenize(t.Context(), "rain rain")), expect.Must(e.Tokenize(t.Context(), "bread bread"))
	expect.Same(t, []int{first[0].Len(), expect.Must(e.Tokenize(t.Context(), "a a a"))[0].Padded()}, []int{4, 8})
	expect.Same(t, expect.Must(e.EmbedTokens(t.Context(), first[0], second[0])), [][]float32{{0, 2}, {2, 0}})
	expect.Error(t, expect.Failure(r.ScoreTokens(t.Context(), first...)), nil, "not from this model")
}
