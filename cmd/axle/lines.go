package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	// mostLineBytes is also the most that is read at once.
	mostLineBytes = 4 << 20

	// mostLines at once bounds the memory of their results. It is enough to fill batches of every length.
	mostLines = 16384
)

var errReturns = errors.New(`the input's lines end in carriage returns alone; convert them, as with tr '\r' '\n'`)

// eachLines passes on the lines of in, as many at a time as have come, with the number of the first from 0.
func eachLines(ctx context.Context, in io.Reader, use func(first int, lines []string) error) error {
	buffer, held, count := make([]byte, mostLineBytes+1), 0, 0
	firstHasReturns := false
	for {
		n, err := readUnlessCancelled(ctx, in, buffer[held:])
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		held += n
		if count == 0 && (bytes.HasPrefix(buffer[:held], []byte("\xFF\xFE")) || bytes.HasPrefix(buffer[:held], []byte("\xFE\xFF"))) {
			return errors.New("the input is UTF-16; save it as UTF-8")
		}
		whole := held
		if !last {
			if whole = bytes.LastIndexByte(buffer[held-n:held], '\n') + 1; whole > 0 {
				whole += held - n
			}
		}
		if count == 0 && (last || held == len(buffer)) && endsLinesWithReturns(buffer[:held]) {
			return errReturns
		}
		if whole == 0 && held == len(buffer) {
			return fmt.Errorf("line %d is over %d MiB", count+1, mostLineBytes>>20)
		}
		if count == 0 {
			firstHasReturns = endsLinesWithReturns(bytes.TrimSuffix(buffer[:whole], []byte("\n")))
		}
		count, err = splitLines(string(buffer[:whole]), count, use)
		if err == nil && last && count == 1 && firstHasReturns { // an editor has added a final line feed, and only now is it known to be final
			return errReturns
		}
		if err != nil || last {
			return err
		}
		held = copy(buffer, buffer[whole:held])
	}
}

// endsLinesWithReturns recognises a file from an old Mac, which would be taken for one text. Other files may have a return within a line.
func endsLinesWithReturns(input []byte) bool {
	return !bytes.Contains(input, []byte("\n")) && bytes.Contains(bytes.TrimRight(input, "\r"), []byte("\r"))
}

// splitLines passes on the lines of text, which follow count others, and returns the new count.
func splitLines(text string, count int, use func(first int, lines []string) error) (int, error) {
	if count == 0 {
		text = strings.TrimPrefix(text, "\uFEFF")
	}
	var lines []string
	var bad error
	for line := range strings.Lines(text) {
		if strings.Contains(line, "\x00") {
			bad = fmt.Errorf("line %d has a NUL byte; remove it, or if the input is UTF-16 save it as UTF-8", count+len(lines)+1)
			break
		}
		if !utf8.ValidString(line) {
			bad = fmt.Errorf("line %d is not UTF-8; convert the input, as with iconv", count+len(lines)+1)
			break
		}
		if lines = append(lines, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")); len(lines) == mostLines {
			if err := use(count, lines); err != nil {
				return 0, err
			}
			count, lines = count+len(lines), nil
		}
	}
	if len(lines) > 0 {
		if err := use(count, lines); err != nil {
			return 0, err
		}
	}
	return count + len(lines), bad
}

// readUnlessCancelled leaves the read behind if ctx ends, since nothing can interrupt one from a terminal.
func readUnlessCancelled(ctx context.Context, in io.Reader, buffer []byte) (int, error) {
	type result struct {
		n   int
		err error
	}
	done := make(chan result, 1)
	go func() {
		n, err := in.Read(buffer)
		done <- result{n, err}
	}()
	select {
	case r := <-done:
		return r.n, r.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}
