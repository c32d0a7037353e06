package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/axle/axle/internal/testing/expect"
)

// In this model bread is (4, 0), dough (4, 3), rain (0, 4) and storm (-3, 4). Other tokens are zero, and the limit is 16.
// A pair's score is the squared length of its sum.
const tinyText = "../../text/testdata/tiny"

// feed runs a command on the tiny model in this process, with some input.
func feed(ctx context.Context, input io.Reader, command string, args ...string) (stdout string, err error) {
	return feedModel(ctx, tinyText, input, command, args...)
}

func feedModel(ctx context.Context, model string, input io.Reader, command string, args ...string) (stdout string, err error) {
	var out strings.Builder
	root := rootCommand()
	root.SetIn(input)
	root.SetOut(&out)
	root.SetArgs(append([]string{command, model, "--device", "cpu"}, args...))
	err = root.ExecuteContext(ctx)
	return out.String(), err
}

func TestEmbed(t *testing.T) {
	for want, args := range map[string][]string{
		"1 1\n2 1.5\n": {"bread rain", "dough dough"},
		"{\"index\":0,\"embedding\":[4,3]}\n{\"index\":1,\"embedding\":[0,4]}\n": {"dough", "storm", "--json", "--pooling", "max"},
		"0 1\n": {"x bread", "--prompt", "rain ", "--normalize", "--truncate", "--max-tokens", "4", "--pooling", "mean"},
	} {
		expect.Same(t, expect.Must(feed(t.Context(), nil, "embed", args...)), want)
	}
	expect.Same(t, expect.Must(feed(t.Context(), strings.NewReader("bread rain\n"), "embed", "-")), "1 1\n")
	for _, args := range [][]string{{"embed"}, {"rerank", tinyText}, {"embed", "hf:x"}, {"embed", tinyText, "--max-tokens", "0"}, {"embed", tinyText, "--float16", "--bfloat16"}} {
		call(t, exitWrongCall, args...)
	}
	stdout, stderr := call(t, exitFailure, "embed", tinyText, "--device", "cpu", "a", strings.Repeat("a ", 15))
	expect.Same(t, stdout+stderr, "axle: text 2 has 17 tokens, and the model's limit is 16; shorten it, or give --truncate\n")
}

func TestEmbedReadsLinesHoweverTheyCome(t *testing.T) {
	for _, c := range []struct{ input, want, says string }{
		{"", "", ""},
		{"\uFEFFbread rain\r\n\r\ndough é", "1 1\n0 0\n1 0.75\n", ""},
		{"bread rain\n" + strings.Repeat("a ", 15) + "\nrain\n", "1 1\n", "line 2 has 17 tokens"},
		{"bread rain\ncaf\xE9\n", "1 1\n", "line 2 is not UTF-8"},
		{"\xFF\xFEa\x00\n\x00", "", "UTF-16"},
		{"a\x00\n\x00", "", "line 1 has a NUL byte"},
		{"bread\rrain\r", "", "carriage returns"},
		{"bread\rrain\n", "1 1\n", "carriage returns"},
		{"bread rain\r\n", "1 1\n", ""},
		{"bread\rrain\nbread rain\r", "1 1\n1 1\n", ""},
	} {
		for _, input := range []io.Reader{strings.NewReader(c.input), iotest.OneByteReader(strings.NewReader(c.input))} {
			got, err := feed(t.Context(), input, "embed")
			if expect.Same(t, got, c.want); c.says != "" || err != nil {
				expect.Error(t, err, nil, c.says)
				expect.Same(t, c.says != "", true)
			}
		}
	}
	expect.Error(t, expect.Failure(feed(t.Context(), strings.NewReader(strings.Repeat(" ", mostLineBytes+1)), "embed")), nil, "line 1 is over 4 MiB")
	got := expect.Must(feed(t.Context(), strings.NewReader(strings.Repeat("\n", mostLines)+"bread rain"), "embed", "--json"))
	expect.Same(t, strings.HasSuffix(got, fmt.Sprintf("{\"index\":%d,\"embedding\":[1,1]}\n", mostLines)), true)
}

// editedTiny copies the tiny model, and replaces something in one of its files.
func editedTiny(t *testing.T, file, old, replacement string) string {
	folder := t.TempDir()
	expect.OK(t, os.CopyFS(folder, os.DirFS(tinyText)))
	content := string(expect.Must(os.ReadFile(filepath.Join(folder, file))))
	expect.Same(t, strings.Count(content, old), 1)
	expect.OK(t, os.WriteFile(filepath.Join(folder, file), []byte(strings.Replace(content, old, replacement, 1)), 0o666))
	return folder
}

func TestALineThatTheModelCannotAnswerIsNamed(t *testing.T) {
	const minusThree, nan = "\x00\x00\x40\xC0", "\x00\x00\xC0\x7F"
	addsNothing, damaged := editedTiny(t, "tokenizer.json", `"post_processor"`, `"unused"`), editedTiny(t, "model.onnx", minusThree, nan)
	for _, c := range []struct{ model, command, input, want, says string }{
		{addsNothing, "embed", "bread\nrain\n\ndough\n", "4 0\n0 4\n", "line 3 has no tokens"},
		{damaged, "embed", "bread rain\nstorm\n" + strings.Repeat("a ", 15) + "\n", "1 1\n", "line 2 makes the model give NaN"},
		{damaged, "rerank bread", "rain\nstorm\n", "", "the query with line 2 makes the model give NaN"},
	} {
		for _, input := range []io.Reader{strings.NewReader(c.input), iotest.OneByteReader(strings.NewReader(c.input))} {
			args := strings.Fields(c.command)
			got, err := feedModel(t.Context(), c.model, input, args[0], args[1:]...)
			expect.Same(t, got, c.want)
			expect.Error(t, err, nil, c.says)
		}
	}
}

func TestEmbedStopsWaitingForInputWhenInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	input, writer := io.Pipe()
	defer writer.Close()
	go func() {
		_, _ = io.WriteString(writer, "no end of line")
		cancel()
	}()
	expect.Error(t, expect.Failure(feed(ctx, input, "embed")), context.Canceled)
}

func TestEmbedAnswersEachLineAtOnce(t *testing.T) {
	for _, library := range []string{"none", "chatty"} { // alone, and from a worker
		p := newProcess(t, library, "embed", tinyText, "--device", "cpu")
		p.Stdout = nil
		input, output := expect.Must(p.StdinPipe()), bufio.NewReader(expect.Must(p.StdoutPipe()))
		expect.OK(t, p.Start())
		for line, want := range map[string]string{"bread rain\n": "1 1\n", "dough dough\n": "2 1.5\n"} {
			expect.Must(io.WriteString(input, line))
			expect.Same(t, expect.Must(output.ReadString('\n')), want)
		}
		expect.OK(t, errors.Join(input.Close(), p.Wait()))
	}
}

func TestRerank(t *testing.T) {
	got := callJSON[ranking](t, "rerank", tinyText, "--device", "cpu", "bread", "storm", "dough", "rain", "Storm")
	expect.Same(t, got.Results, []ranked{{1, 73, "dough"}, {2, 32, "rain"}, {0, 17, "storm"}, {3, 17, "Storm"}})
	expect.Error(t, expect.Failure(feed(t.Context(), nil, "rerank", strings.Repeat("a ", 15), "rain")), nil, "the query with text 1 has 19 tokens")
	expect.Error(t, expect.Failure(feed(t.Context(), nil, "rerank", "bread", "rain", "--top", "0")), nil, "--top must be at least 1")

	input := iotest.OneByteReader(strings.NewReader("storm\nthe\tdough\x1b\n" + strings.Repeat("x\n", 9) + "rain\n"))
	expect.Same(t, expect.Must(feed(t.Context(), input, "rerank", "bread", "-", "--top", "2")),
		"SCORE  INDEX  TEXT\n73     1      the dough\\x1b\n32     11     rain\n")
}
