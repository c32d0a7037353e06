package stablehlo

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/axle/axle/internal/fault"
)

// Free is the size of a dimension that a signature leaves open.
const Free = -1

const maxElements = 1 << 56

var (
	mainFunction = regexp.MustCompile(`func\.func\s+(public\s+|private\s+)?@main\s*\(`)
	textStart    = regexp.MustCompile(`\A(?:\s+|//.*\n|[#!][\w.]+ *=.*\n)*(?:module\b|func\.func\b|"builtin\.module")`)
	firstType    = regexp.MustCompile(`^\s*(?:%[\w$.-]+\s*:\s*)?(tensor<((?:[0-9]+x|\?x)*)(\w+)[>,]|\S+)`)

	// ErrNoSignature means that a text does not declare main in the usual form.
	ErrNoSignature = errors.New("no declaration of @main")
)

// IsBytecode reports whether data starts as MLIR bytecode does.
func IsBytecode(data []byte) bool { return bytes.HasPrefix(data, []byte("ML\xefR")) }

// IsText reports whether head, the start of a file, is that of a module's text.
func IsText(head []byte) bool {
	return textStart.Match(head) || bytes.HasPrefix(head, []byte("#loc"))
}

// Signature returns the types of main's arguments and results, from a module's text.
func Signature(text []byte) (params, results []Type, err error) {
	if IsBytecode(text) {
		return nil, nil, ErrNoSignature
	}
	at := mainFunction.FindSubmatchIndex(text)
	if at == nil {
		return nil, nil, ErrNoSignature
	}
	if at[2] >= 0 && bytes.HasPrefix(text[at[2]:], []byte("private")) {
		return nil, nil, errors.New("the module's @main is private")
	}
	in, rest, ok := items(text[at[1]:], ")")
	var out []string
	if rest, returns := bytes.CutPrefix(bytes.TrimSpace(rest), []byte("->")); ok && returns {
		if rest, several := bytes.CutPrefix(bytes.TrimSpace(rest), []byte("(")); several {
			out, _, ok = items(rest, ")")
		} else {
			out, _, ok = items(rest, "{")
		}
	}
	if !ok {
		return nil, nil, ErrNoSignature
	}
	if params, err = parseTypes(in); err != nil {
		return nil, nil, err
	}
	results, err = parseTypes(out)
	return params, results, err
}

// items splits text at the commas outside brackets and strings, up to the first such occurrence of end.
func items(text []byte, end string) (found []string, rest []byte, ok bool) {
	depth, start := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case depth == 0 && (c == ',' || c == end[0]):
			if item := bytes.TrimSpace(text[start:i]); len(item) > 0 {
				found = append(found, string(item))
			}
			if start = i + 1; c != ',' {
				return found, text[start:], true
			}
		case strings.IndexByte("([{<", c) >= 0:
			depth++
		case strings.IndexByte(")]}>", c) >= 0 && (i == 0 || text[i-1] != '-'):
			depth--
		}
	}
	return nil, nil, false
}

func parseTypes(items []string) ([]Type, error) {
	types := make([]Type, len(items))
	for i, item := range items {
		match := firstType.FindStringSubmatch(item)
		for dt, name := range elementNames {
			if name == match[3] {
				types[i].DType = dt
			}
		}
		if !types[i].DType.Valid() {
			return nil, fault.New(fault.ErrUnsupported, "main takes or returns %s, for which axle has no dtype", match[1])
		}
		elements := 1.0
		for size := range strings.FieldsFuncSeq(match[2], func(r rune) bool { return r == 'x' }) {
			n := Free
			if size != "?" {
				n, _ = strconv.Atoi(size) // the largest int, if it overflows
			}
			types[i].Shape, elements = append(types[i].Shape, n), elements*float64(max(n, 1))
		}
		if elements > maxElements {
			return nil, fault.New(fault.ErrShape, "main takes or returns %s, which no memory could hold", match[1])
		}
	}
	return types, nil
}
