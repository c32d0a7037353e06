// Package peer runs a Python peer that gets ready by itself, and then waits for its turn to be timed.
// The peer prints a line of JSON when it is ready, and another for each line that it is sent.
package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// Process is a running peer.
type Process struct {
	name    string
	command *exec.Cmd
	orders  io.WriteCloser
	answers *json.Decoder
	kill    context.CancelFunc
}

// Start does not wait for the peer to be ready.
func Start(ctx context.Context, name, python string, args ...string) (_ *Process, err error) {
	ctx, kill := context.WithCancel(ctx)
	p := &Process{name: name, command: exec.CommandContext(ctx, python, args...), kill: kill}
	p.command.Stderr = os.Stderr
	var out io.Reader
	if p.orders, err = p.command.StdinPipe(); err == nil {
		out, err = p.command.StdoutPipe()
	}
	if err == nil {
		err = p.command.Start()
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p.answers = json.NewDecoder(out)
	return p, nil
}

// Read waits for the peer's next line.
func (p *Process) Read(answer any) error {
	if err := p.answers.Decode(answer); err != nil {
		return fmt.Errorf("%s gave no answer: %w", p.name, err)
	}
	return nil
}

// Ask sends an order and reads its answer. Past a limit that is not zero, it ends the peer and returns context.DeadlineExceeded.
func (p *Process) Ask(order, answer any, limit time.Duration) (err error) {
	if err := json.NewEncoder(p.orders).Encode(order); err != nil {
		return fmt.Errorf("%s has gone: %w", p.name, err)
	}
	if limit == 0 {
		return p.Read(answer)
	}
	timer := time.AfterFunc(limit, p.kill)
	if err = p.Read(answer); !timer.Stop() && err != nil {
		return context.DeadlineExceeded
	}
	return err
}

// Close ends the peer. It may be called again.
func (p *Process) Close() {
	p.kill()
	_ = p.command.Wait() // it reports only the signal
}

// Pause waits for a line on the standard input, so that benchmarks can get ready side by side and then be timed in turn.
func Pause() {
	fmt.Fprintln(os.Stderr, "ready; press Enter to begin timing")
	_, _ = bufio.NewReader(os.Stdin).ReadString('\n') // the input's end will do too
}
