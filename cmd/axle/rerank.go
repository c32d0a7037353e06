package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axle/axle"
	"github.com/axle/axle/text"
)

func rerankCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rerank MODEL QUERY [TEXT...]",
		Short:   "Order texts, or the lines of the input, by how well they match a query",
		Example: "  axle rerank models/ms-marco 'How do I bake bread?' --top 3 < lines.txt",
		Args:    cobra.MinimumNArgs(2),
	}
	cmd.Long = cmd.Short + ".\n\n" + modelHelp
	flags := addTextFlags(cmd)
	top := cmd.Flags().Uint("top", 0, "how many of the best to keep; by default all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("top") && *top == 0 {
			return usageError{errors.New("--top must be at least 1; leave it out to keep all")}
		}
		args = withoutDash(args, 2)
		return flags.with(cmd, args[0], func(d *axle.Device, options []text.Option) error {
			r, err := text.LoadReranker(cmd.Context(), d, args[0], options...)
			if err != nil {
				return err
			}
			defer r.Close()
			best := ranking{Results: []ranked{}}
			err = eachTexts(cmd, args[2:], func(first int, texts []string) error {
				matches, err := r.Rerank(cmd.Context(), args[1], texts...)
				for _, m := range matches {
					err = cmp.Or(err, checkFinite(m.Index, m.Score))
					best.Results = append(best.Results, ranked{first + m.Index, m.Score, strings.Clone(texts[m.Index])})
				}
				if *top > 0 && uint(len(best.Results))/2 > *top {
					best.keep(*top)
				}
				return err
			})
			if err != nil {
				return err
			}
			best.keep(*top)
			return show(cmd, best)
		})
	}
	return cmd
}

type ranking struct {
	Results []ranked `json:"results"`
}

type ranked struct {
	Index int     `json:"index"`
	Score float32 `json:"score"`
	Text  string  `json:"text"`
}

// keep sorts the results, and drops all but the top ones unless top is 0.
func (r *ranking) keep(top uint) {
	slices.SortFunc(r.Results, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Index-b.Index) })
	if top > 0 {
		r.Results = r.Results[:min(top, uint(len(r.Results)))]
	}
}

func (r ranking) text(w io.Writer) {
	fmt.Fprintln(w, "SCORE\tINDEX\tTEXT")
	for _, m := range r.Results {
		fmt.Fprintf(w, "%.6g\t%d\t%s\n", m.Score, m.Index, strings.Join(strings.Fields(m.Text), " "))
	}
}
