// Package plaintext keeps text from a file from steering a terminal: with escape sequences, or with the
// characters that reorder or hide what follows them.
package plaintext

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Name quotes a name if it is empty, or could steer the terminal or upset a table.
func Name(name string) string {
	if quoted := strconv.Quote(name); name == "" || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// Message escapes, as Go does, all that is not printable but for line feeds and tabs.
func Message(message string) string {
	var safe strings.Builder
	for len(message) > 0 {
		r, size := utf8.DecodeRuneInString(message)
		text := message[:size]
		if invalid := r == utf8.RuneError && size == 1; invalid || !unicode.IsPrint(r) && r != '\n' && r != '\t' {
			text = strings.Trim(strconv.Quote(text), `"`)
		}
		safe.WriteString(text)
		message = message[size:]
	}
	return safe.String()
}

// Error returns err with a text that has been through [Message].
func Error(err error) error { return escaped{err} }

type escaped struct{ error }

func (e escaped) Error() string { return Message(e.error.Error()) }
func (e escaped) Unwrap() error { return e.error }
