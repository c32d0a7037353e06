package stablehlo

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/axle/axle/internal/fault"
)

// Free is the size of a dimension that a signature leaves open.
const Free = -1

// The limits on a module's text, which docs/limits.md states.
const (
	maxElements = 1 << 56
	maxRank     = 32
	maxValues   = 1 << 16 // arguments of main, and again results
	maxNesting  = 256     // of brackets, for each of which XLA's parser takes native stack
)

var (
	mainFunction = regexp.MustCompile(`func\.func\s+(public\s+|private\s+)?@main\s*\(`)
	textStart    = regexp.MustCompile(`\A(?:\s+|//.*\n|[#!][\w.]+ *=.*\n)*(?:module\b|func\.func\b|"builtin\.module")`)
	firstType    = regexp.MustCompile(`^(?:\s+|//.*\n)*(?:%[\w$.-]+\s*:\s*)?(tensor<((?:[0-9]+x|\?x)*)(\w+)[>,]|\S+)`)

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
	if err := checkNesting(text); err != nil {
		return nil, nil, err
	}
	at := mainFunction.FindSubmatchIndex(text)
	if at == nil {
		return nil, nil, ErrNoSignature
	}
	if at[2] >= 0 && bytes.HasPrefix(text[at[2]:], []byte("private")) {
		return nil, nil, errors.New("the module's @main is private")
	}
	in, rest, ok := items(text[at[1]:], ')')
	var out [][]byte
	if rest, returns := bytes.CutPrefix(bytes.TrimSpace(rest), []byte("->")); ok && returns {
		if rest, several := bytes.CutPrefix(bytes.TrimSpace(rest), []byte("(")); several {
			out, _, ok = items(rest, ')')
		} else {
			out, _, ok = items(rest, '{')
		}
	}
	if len(in) > maxValues || len(out) > maxValues {
		return nil, nil, fmt.Errorf("main takes or returns over %d values, which is the limit", maxValues)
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

// punctuation yields the place of each bracket and comma outside strings and comments, and how many brackets are
// open before it.
func punctuation(text []byte) iter.Seq2[int, int] {
	return func(yield func(at, depth int) bool) {
		for i, depth := 0, 0; i < len(text); i++ {
			change := 0
			switch c := text[i]; c {
			case '"':
				for i++; i < len(text) && text[i] != '"'; i++ {
					if text[i] == '\\' {
						i++
					}
				}
				continue
			case '/':
				for comment := bytes.HasPrefix(text[i:], []byte("//")); comment && i < len(text) && text[i] != '\n' && text[i] != '\r'; {
					i++
				}
				continue
			case '(', '[', '{', '<':
				change = 1
			case ')', ']', '}', '>':
				if c == '>' && i > 0 && text[i-1] == '-' {
					continue
				}
				change = -1
			case ',':
			default:
				continue
			}
			if !yield(i, depth) {
				return
			}
			depth = max(depth+change, 0)
		}
	}
}

func checkNesting(text []byte) error {
	for _, depth := range punctuation(text) {
		if depth > maxNesting {
			return fmt.Errorf("brackets are nested over %d deep, which is the limit", maxNesting)
		}
	}
	return nil
}

// items splits text at the commas outside brackets, up to the first such occurrence of end. It gives up past the limit.
func items(text []byte, end byte) (found [][]byte, rest []byte, ok bool) {
	start := 0
	for i, depth := range punctuation(text) {
		if depth > 0 || text[i] != ',' && text[i] != end {
			continue
		}
		if item := bytes.TrimSpace(text[start:i]); len(item) > 0 {
			found = append(found, item)
		}
		start = i + 1
		if text[i] == end || len(found) > maxValues {
			return found, text[start:], true
		}
	}
	return nil, nil, false
}

// longestType is how much of an item is read, since attributes of any length may follow its type.
const longestType = 4 << 10

func parseTypes(items [][]byte) ([]Type, error) {
	types := make([]Type, len(items))
	for i, item := range items {
		match := firstType.FindSubmatch(item[:min(len(item), longestType)])
		if match == nil {
			return nil, ErrNoSignature
		}
		for dt, name := range elementNames {
			if name == string(match[3]) {
				types[i].DType = dt
			}
		}
		if !types[i].DType.Valid() {
			return nil, fault.New(fault.ErrUnsupported, "main takes or returns %.80q, for which axle has no dtype", match[1])
		}
		if rank := bytes.Count(match[2], []byte("x")); rank > maxRank {
			return nil, fault.New(fault.ErrShape, "main takes or returns a tensor of rank %d, and the limit is %d", rank, maxRank)
		}
		elements := 1.0
		for size := range strings.FieldsFuncSeq(string(match[2]), func(r rune) bool { return r == 'x' }) {
			n := Free
			if size != "?" {
				n, _ = strconv.Atoi(size) // the largest int, if it overflows
			}
			types[i].Shape, elements = append(types[i].Shape, n), elements*float64(max(n, 1))
		}
		if elements > maxElements {
			return nil, fault.New(fault.ErrShape, "main takes or returns %.80q, which no memory could hold", match[1])
		}
	}
	return types, nil
}
