package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
)

// report is a command's result. Its exported fields are its JSON.
type report interface {
	// text writes the form for people. Tabs separate columns, which are then aligned.
	text(w io.Writer)
}

// show prints a result to stdout, in the form that --json chooses.
func show(cmd *cobra.Command, r report) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	}
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	r.text(columns)
	if err := columns.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(cmd.OutOrStdout(), table.String())
	return err
}

// printable quotes a name from a file if it is empty, or could steer the terminal or upset a table.
func printable(name string) string {
	if quoted := strconv.Quote(name); name == "" || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// escapeControls does the same for a message, which may have several lines.
func escapeControls(message string) string {
	var safe strings.Builder
	for _, r := range message {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

func formatBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	value, unit := float64(n)/1024, 0
	for ; value >= 1024; value /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}
