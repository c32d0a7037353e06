package main

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/axle/axle"
	"github.com/axle/axle/text"
)

// textFlags is what the commands that take text share.
type textFlags struct {
	device    *string
	limitFlag string // the name of maxTokens
	truncate  *bool
	maxTokens *int
	precision precisionFlags
}

func addTextFlags(cmd *cobra.Command) textFlags {
	return textFlags{
		device:    deviceFlag(cmd),
		limitFlag: "max-tokens",
		truncate:  cmd.Flags().Bool("truncate", false, "cut a text that is past the model's limit, instead of failing"),
		maxTokens: cmd.Flags().Int("max-tokens", 0, "the limit on a text's tokens; by default the model's own"),
		precision: addPrecisionFlags(cmd),
	}
}

// with lends use a device, and the options for loading a model. The device opens first, since that may start the command
// again in a worker, which must still have all its input.
func (f textFlags) with(cmd *cobra.Command, name string, use func(*axle.Device, []text.Option) error) error {
	precision, err := f.precision()
	if err != nil {
		return err
	}
	if cmd.Flags().Changed(f.limitFlag) && *f.maxTokens < 1 {
		return usageError{fmt.Errorf("--%s is %d; it must be positive", f.limitFlag, *f.maxTokens)}
	}
	if err := checkHubName(name); err != nil {
		return err
	}
	options := []text.Option{text.Progress(cmd.ErrOrStderr()), text.MaxTokens(*f.maxTokens), text.ModelOptions(precision...)}
	if f.truncate != nil && *f.truncate {
		options = append(options, text.Truncate())
	}
	d, err := openDevice(*f.device)
	if err != nil {
		return err
	}
	defer d.Close()
	return use(d, options)
}

// withoutDash drops a lone "-" after the arguments that a command needs. By custom it means the standard input.
func withoutDash(args []string, needed int) []string {
	if len(args) == needed+1 && args[needed] == "-" {
		return args[:needed]
	}
	return args
}

// textError is a failure that one of a call's texts has caused.
type textError struct {
	index int
	says  string // of the text
}

func (e *textError) Error() string { return fmt.Sprint("text ", e.index+1, " ", e.says) }

// blame returns the text that has caused err, or nil if none has.
func blame(err error) *textError {
	if long, ok := errors.AsType[*text.TooLongError](err); ok {
		return &textError{long.Index, fmt.Sprintf("has %d tokens, and the model's limit is %d; shorten it, or give --truncate", long.Tokens, long.Limit)}
	}
	var empty interface{ EmptyText() int }
	if errors.As(err, &empty) {
		return &textError{empty.EmptyText(), "has no tokens, and this model adds none"}
	}
	cause, _ := errors.AsType[*textError](err)
	return cause
}

// checkFinite is given the result for the text with the index.
func checkFinite(index int, result ...float32) error {
	for _, x := range result {
		if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
			return &textError{index, fmt.Sprintf("makes the model give %v; its weights may be damaged, or too large for --float16", x)}
		}
	}
	return nil
}

// eachTexts passes on the arguments or, if there are none, the lines of the standard input. It names a text that causes a failure.
func eachTexts(cmd *cobra.Command, args []string, use func(first int, texts []string) error) error {
	noun := "line"
	named := func(first int, texts []string) error {
		err := use(first, texts)
		if cause := blame(err); cause != nil {
			what := fmt.Sprint(noun, " ", first+cause.index+1)
			if cmd.Name() == "rerank" {
				what = "the query with " + what
			}
			return fmt.Errorf("%s %s", what, cause.says)
		}
		return err
	}
	if len(args) > 0 {
		noun = "text"
		return named(0, args)
	}
	return eachLines(cmd.Context(), cmd.InOrStdin(), named)
}

// writeNow prints part of a result, which a worker would otherwise hold until the end.
func writeNow(stdout io.Writer, part []byte) error {
	if _, err := stdout.Write(part); err != nil {
		return err
	}
	if held, ok := stdout.(*workerOutput); ok {
		held.flush()
	}
	return nil
}
