package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/axle/axle"
	"github.com/axle/axle/text"
)

func embedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "embed MODEL [TEXT...]",
		Short:   "Print a vector for each text, or for each line of the input",
		Example: "  axle embed hf:Xenova/all-MiniLM-L6-v2 'How do I bake bread?'\n  axle embed models/minilm --json < lines.txt",
		Args:    cobra.MinimumNArgs(1),
	}
	cmd.Long = cmd.Short + ". Each is one line of numbers, or with --json one object.\n\n" + modelHelp
	flags := addTextFlags(cmd)
	prompt := cmd.Flags().String("prompt", "", "a `prefix` for each text, such as 'query: '; by default the model's own")
	pooling := cmd.Flags().String("pooling", "", "the `mode` of pooling, such as mean, cls or lasttoken; by default the model's own")
	normalize := cmd.Flags().Bool("normalize", false, "give vectors of unit length, even if the model's configuration does not")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args = withoutDash(args, 1)
		return flags.with(cmd, args[0], func(d *axle.Device, options []text.Option) error {
			options = append(options, text.Pooling(*pooling))
			if cmd.Flags().Changed("prompt") {
				options = append(options, text.Prompt(*prompt))
			}
			if *normalize {
				options = append(options, text.Normalize())
			}
			e, err := text.LoadEmbedder(cmd.Context(), d, args[0], options...)
			if err != nil {
				return err
			}
			defer e.Close()
			return eachTexts(cmd, args[1:], func(first int, texts []string) error {
				vectors, err := e.Embed(cmd.Context(), texts...)
				// What a stream prints before it fails must not depend on how its lines arrived.
				if cause := blame(err); cause != nil && len(args) == 1 {
					var earlier error
					vectors, earlier = e.Embed(cmd.Context(), texts[:cause.index]...)
					err = cmp.Or(earlier, err)
				}
				return cmp.Or(printVectors(cmd, first, vectors), err)
			})
		})
	}
	return cmd
}

func printVectors(cmd *cobra.Command, first int, vectors [][]float32) error {
	asJSON, _ := cmd.Flags().GetBool("json")
	separator, end := " ", "\n"
	if asJSON {
		separator, end = ",", "]}\n"
	}
	var out []byte
	for i, vector := range vectors {
		if err := checkFinite(i, vector...); err != nil {
			return cmp.Or(writeNow(cmd.OutOrStdout(), out), err)
		}
		if asJSON {
			out = fmt.Appendf(out, `{"index":%d,"embedding":[`, first+i)
		}
		for j, x := range vector {
			if j > 0 {
				out = append(out, separator...)
			}
			out = strconv.AppendFloat(out, float64(x), 'g', -1, 32)
		}
		if out = append(out, end...); len(out) > 1<<20 || i == len(vectors)-1 {
			if err := writeNow(cmd.OutOrStdout(), out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	return nil
}
