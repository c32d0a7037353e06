package model_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/model"
)

// modelContext is the positions that the models of language.py have.
const modelContext = 80

// languages is the folder that language.py has written.
type languages struct {
	folder string
	texts  map[string][]knownText
}

type knownText struct{ Prompt, Source, Tokens []int32 }

func writeLanguages(t *testing.T) (l languages) {
	python := need.Python(t, "onnx", "onnxruntime")
	const script = "testdata/language.py"
	recipe := append(expect.Must(os.ReadFile(script)), expect.Must(os.ReadFile("testdata/dynamo.onnx"))...)
	l.folder = expect.Must(need.Folder("language", string(recipe), func(folder string) error {
		if out, err := exec.CommandContext(t.Context(), python, "-B", script, folder).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	}))
	expect.OK(t, json.Unmarshal(expect.Must(os.ReadFile(filepath.Join(l.folder, "texts.json"))), &l.texts))
	return l
}

func (l languages) load(t *testing.T, d *axle.Device, name string) *model.Model {
	m := expect.Must(model.Load(d, filepath.Join(l.folder, name+".onnx")))
	t.Cleanup(func() { m.Close() })
	return m
}

func (l languages) decoder(t *testing.T, d *axle.Device, name string, o model.DecoderOptions) *model.Decoder {
	if o.Context == 0 {
		o.Context = modelContext
	}
	if name == "merged" || name == "later" {
		o.Encoder = l.load(t, d, "encoder")
	}
	if name == "later" {
		o.First = l.load(t, d, "first")
	}
	decoder := expect.Must(model.NewDecoder(l.load(t, d, name), o))
	t.Cleanup(func() { decoder.Close() })
	return decoder
}

func generate(ctx context.Context, d *model.Decoder, r model.Request) (tokens []int32, err error) {
	for token, err := range d.Generate(ctx, r) {
		if err != nil {
			return tokens, err
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}

func (k knownText) request() model.Request {
	return model.Request{Prompt: k.Prompt, MaxTokens: len(k.Tokens)}
}

func (k knownText) check(t *testing.T, decoder *model.Decoder, r model.Request) {
	if got, err := generate(t.Context(), decoder, r); err != nil || !slices.Equal(got, k.Tokens) {
		t.Errorf("after %v came %v, %v; want %v", k.Prompt, got, err, k.Tokens)
	}
}

// With room for one, the texts go in turn. With room for three, they join and leave a batch at different lengths.
func TestConcurrentTextsMatchONNXRuntime(t *testing.T) {
	l := writeLanguages(t)
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for file, kind := range map[string]string{"plain": "plain", "window": "window", "einsum": "einsum", "merged": "merged", "later": "merged"} {
			for _, room := range []int{1, 3, 0} {
				texts := l.texts[kind]
				if d.Info().Spec != "cpu" {
					if texts = texts[3:5]; file != "merged" || room != 3 || testing.Short() {
						continue
					}
					texts = append(slices.Clone(texts), texts[0])
				}
				t.Run(fmt.Sprint(file, "/", room), func(t *testing.T) {
					decoder := l.decoder(t, d, file, model.DecoderOptions{Sequences: room})
					var all sync.WaitGroup
					for _, text := range texts {
						r := text.request()
						if kind == "merged" {
							scope := axle.NewScope()
							defer scope.Close()
							r.Source = map[string]*axle.Tensor{"input_ids": scope.Track(axle.FromSlice(d, text.Source, 1, len(text.Source))).Cast(axle.Int64)}
						}
						all.Go(func() { text.check(t, decoder, r) })
					}
					all.Wait()
				})
				expect.Same(t, devicetest.BuffersLive(t, d), 0)
			}
		}
	})
}

func TestADynamoExportMatchesONNXRuntime(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	decoder := l.decoder(t, d, "dynamo", model.DecoderOptions{})
	profile := expect.Must(d.Profile(t.Context(), func() error {
		var all sync.WaitGroup
		for _, text := range l.texts["dynamo"] {
			all.Go(func() { text.check(t, decoder, text.request()) })
		}
		all.Wait()
		return nil
	}))
	shapes := 0
	for _, k := range profile.Kernels {
		if strings.HasPrefix(k.Name, "attention") {
			shapes++
		}
	}
	if most := 2 + 4*3; shapes == 0 || shapes > most { // two rooms of prompts, and each number of rows at each capacity
		t.Errorf("attention has %d shapes; want 1 to %d", shapes, most)
	}
}

func TestTextsShareTheirSteps(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	decoder, text := l.decoder(t, d, "plain", model.DecoderOptions{}), l.texts["plain"][2]
	steps := func(texts int) (launches int64) {
		profile := expect.Must(d.Profile(t.Context(), func() error {
			var all sync.WaitGroup
			for range texts {
				all.Go(func() { text.check(t, decoder, text.request()) })
			}
			all.Wait()
			return nil
		}))
		for _, k := range profile.Kernels {
			if strings.HasPrefix(k.Name, "attention") {
				launches += k.Launches
			}
		}
		return launches
	}
	if one, many := steps(1), steps(16); one < int64(len(text.Tokens))-1 || many > 8*one {
		t.Errorf("one text takes %d launches of attention, and 16 take %d", one, many)
	}
}

func TestHowATextEnds(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	decoder, text := l.decoder(t, d, "plain", model.DecoderOptions{}), l.texts["plain"][2]

	got, err := generate(t.Context(), decoder, model.Request{Prompt: text.Prompt, Stop: []int32{text.Tokens[9]}})
	expect.OK(t, err)
	expect.Same(t, got, text.Tokens[:slices.Index(text.Tokens, text.Tokens[9])])

	got, err = generate(t.Context(), decoder, model.Request{Prompt: text.Prompt})
	expect.Error(t, err, model.ErrContext, "80 tokens")
	expect.Same(t, len(text.Prompt)+len(got), modelContext+1)

	for range decoder.Generate(t.Context(), text.request()) {
		break
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Error(t, expect.Failure(generate(cancelled, decoder, text.request())), context.Canceled)

	for word, r := range map[string]model.Request{
		"is empty":         {},
		"token -1":         {Prompt: []int32{-1}},
		"index 97":         {Prompt: []int32{1, 97}},
		"has 81 tokens":    {Prompt: make([]int32, modelContext+1)},
		"TopP 1.5":         {Prompt: text.Prompt, TopP: 1.5},
		"if, and only if,": {Prompt: text.Prompt, Source: map[string]*axle.Tensor{}},
	} {
		expect.Error(t, expect.Failure(generate(t.Context(), decoder, r)), nil, word)
	}
	text.check(t, decoder, text.request())
	expect.OK(t, decoder.Close())
	expect.Error(t, expect.Failure(generate(t.Context(), decoder, text.request())), axle.ErrClosed)
}

// The decoder is told of a longer context than the model has, so one text runs off its table of positions.
func TestConcurrentTextsOutliveOneThatFails(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	decoder := l.decoder(t, d, "plain", model.DecoderOptions{Context: 200})
	var all sync.WaitGroup
	for _, text := range l.texts["plain"] {
		all.Go(func() { text.check(t, decoder, text.request()) })
	}
	got, err := generate(t.Context(), decoder, model.Request{Prompt: make([]int32, modelContext-5)})
	all.Wait()
	expect.Error(t, err, axle.ErrIndex, "index 80")
	expect.Same(t, len(got), 6)
}

func TestConcurrentCloseEndsTexts(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	for _, closesModel := range []bool{false, true} {
		m := l.load(t, d, "window")
		decoder := expect.Must(model.NewDecoder(m, model.DecoderOptions{Context: 1 << 30, Sequences: 2}))
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				for _, err := range decoder.Generate(t.Context(), model.Request{Prompt: []int32{1}}) {
					switch {
					case err != nil:
						expect.Error(t, err, axle.ErrClosed)
					case closesModel:
						expect.OK(t, m.Close())
					default:
						expect.OK(t, decoder.Close())
					}
				}
			})
		}
		all.Wait()
		expect.OK(t, decoder.Close())
		expect.OK(t, m.Close())
		expect.Same(t, devicetest.BuffersLive(t, d), 0)
	}
}

func TestASeedDecidesATextWhateverSharesItsBatch(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	decoder := l.decoder(t, d, "plain", model.DecoderOptions{})
	var texts []knownText
	request := func(seed int) model.Request {
		return model.Request{Prompt: []int32{5}, MaxTokens: 20, Temperature: 3, TopK: seed % 2 * 10, Seed: uint64(seed)}
	}
	for seed := range 4 {
		texts = append(texts, knownText{Tokens: expect.Must(generate(t.Context(), decoder, request(seed)))})
	}
	if slices.Equal(texts[0].Tokens, texts[2].Tokens) {
		t.Errorf("two seeds give %v", texts[0].Tokens)
	}
	var all sync.WaitGroup
	for seed, text := range texts {
		all.Go(func() { text.check(t, decoder, request(seed)) })
	}
	all.Wait()
}

func TestWhatIsNoDecoderIsRefused(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	for name, word := range map[string]string{"encoder": "no key-value cache", "merged": "needs an Encoder", "later": "as First"} {
		expect.Error(t, expect.Failure(model.NewDecoder(l.load(t, d, name), model.DecoderOptions{Context: 9})), nil, name, word)
	}
	expect.Error(t, expect.Failure(model.NewDecoder(l.load(t, d, "plain"), model.DecoderOptions{})), nil, "Context")
	expect.Error(t, expect.Failure(model.NewDecoder(nil, model.DecoderOptions{})), nil, "nil")
}

func TestModelsThatWouldBeFedWronglyAreRefused(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	encoder := l.load(t, d, "encoder")
	for _, c := range []struct {
		name    string
		options model.DecoderOptions
		word    string
	}{
		{"single", model.DecoderOptions{}, "cannot read a prompt"},
		{"additive", model.DecoderOptions{}, `input "attention_mask"`},
		{"later_with_source", model.DecoderOptions{Encoder: encoder}, `"past_encoder" is no cache that grows`},
		{"later", model.DecoderOptions{Encoder: encoder, First: l.load(t, d, "first_of_self")}, `"past_encoder" is no cache that grows`},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.options.Context = modelContext
			expect.Error(t, expect.Failure(model.NewDecoder(l.load(t, d, c.name), c.options)), nil, c.word)
		})
	}
}

func TestAFirstWhoseCacheDoesNotFitIsAnError(t *testing.T) {
	l, d := writeLanguages(t), devicetest.Open(t, "cpu")
	o := model.DecoderOptions{Context: modelContext, Encoder: l.load(t, d, "encoder"), First: l.load(t, d, "first_flat")}
	decoder := expect.Must(model.NewDecoder(l.load(t, d, "later"), o))
	defer decoder.Close()
	source := axle.FromSlice(d, []int64{1, 2}, 1, 2)
	defer source.Close()
	r := model.Request{Prompt: []int32{1}, Source: map[string]*axle.Tensor{"input_ids": source}}
	expect.Error(t, expect.Failure(generate(t.Context(), decoder, r)), axle.ErrShape, "past_k")
}

// At each limit, memory runs out at another point: in the encoder, a prompt, a batch's state or a step.
func TestTextsEndCleanlyWhenMemoryRunsOut(t *testing.T) {
	l, finished, failed := writeLanguages(t), new(atomic.Int32), new(atomic.Int32)
	for limit := int64(48 << 10); limit < 512<<10; limit += limit / 3 {
		d := devicetest.Open(t, "cpu", axle.WithMemoryLimit(limit))
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			decoder := l.decoder(t, d, "merged", model.DecoderOptions{})
			var all sync.WaitGroup
			for _, text := range l.texts["merged"] {
				scope, r := axle.NewScope(), text.request()
				defer scope.Close()
				r.Source = map[string]*axle.Tensor{"input_ids": scope.Track(axle.FromSlice(d, text.Source, 1, len(text.Source))).Cast(axle.Int64)}
				all.Go(func() {
					got, err := generate(t.Context(), decoder, r)
					expect.Same(t, append([]int32{}, got...), text.Tokens[:len(got)])
					if err == nil {
						finished.Add(1)
					} else {
						failed.Add(1)
						expect.Error(t, err, axle.ErrOutOfMemory)
					}
				})
			}
			all.Wait()
		})
		expect.Same(t, devicetest.BuffersLive(t, d), 0)
	}
	if finished.Load() == 0 || failed.Load() == 0 {
		t.Errorf("%d texts finished and %d failed", finished.Load(), failed.Load())
	}
}
