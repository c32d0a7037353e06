package main

import "time"

// parsedCall is what a supervisor and its worker need to know of a command line.
type parsedCall struct {
	command, file string
	outputs       []string
	timeout       time.Duration
}

// parseCall takes arguments that have already started a command, so it has no errors. A flag that the command lacks is zero.
func parseCall(args []string) parsedCall {
	cmd, rest, _ := rootCommand().Find(args)
	_ = cmd.ParseFlags(rest)
	flags := cmd.Flags()
	c := parsedCall{command: cmd.Name(), file: flags.Arg(0)}
	c.timeout, _ = flags.GetDuration("native-timeout")
	for _, name := range []string{"output", "trace"} {
		if path, _ := flags.GetString(name); path != "" {
			c.outputs = append(c.outputs, path)
		}
	}
	return c
}
