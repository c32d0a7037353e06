package main

import (
	"fmt"
	"testing"

	"github.com/spf13/pflag"

	"github.com/axle/axle/internal/testing/apirecord"
)

func TestCommandsAndFlagsAreAsRecorded(t *testing.T) {
	var lines []string
	for _, cmd := range rootCommand().Commands() {
		lines = append(lines, cmd.CommandPath())
		cmd.Flags().AddFlagSet(cmd.InheritedFlags())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("%s --%s %s, by default %q", cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		})
	}
	apirecord.Check(t, "../../api/command.txt", lines)
}
