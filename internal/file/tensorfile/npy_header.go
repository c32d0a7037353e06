package tensorfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/axle/axle/internal/fault"
)

// A .npy header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
// Writers differ in quotes, spaces, the order of the keys and the last comma.
// An item's value is a string, a truth value, a tuple of sizes, or the start of a list.
var npyItem = regexp.MustCompile(`^\s*['"](\w+)['"]\s*:\s*('[^']*'|"[^"]*"|True|False|\([^()]*\)|\[)\s*,?`)

func parseNPYHeader(text string) (e Entry, err error) {
	text = strings.TrimSpace(text)
	malformed := func() error { return fmt.Errorf("the header is malformed: %.120q", text) }
	items := map[string]string{}
	rest, opened := strings.CutPrefix(text, "{")
	for strings.TrimSpace(rest) != "}" {
		match := npyItem.FindStringSubmatch(rest)
		if !opened || match == nil || len(items) == 3 || items[match[1]] != "" {
			return e, malformed()
		}
		value := match[2]
		rest = rest[len(match[0]):]
		if value == "[" {
			end := listEnd(rest)
			if end < 0 {
				return e, malformed()
			}
			value, rest = value+rest[:end], strings.TrimPrefix(strings.TrimSpace(rest[end:]), ",")
		}
		items[match[1]] = value
	}

	descr, order, shape := items["descr"], items["fortran_order"], items["shape"]
	if strings.IndexAny(descr, `'"[`) != 0 || order != "True" && order != "False" || !strings.HasPrefix(shape, "(") {
		return e, malformed()
	}
	e.Fortran = order == "True"
	code := descr[1 : len(descr)-1]
	if descr[0] == '[' {
		e.Unsupported = &Unsupported{DType: "structured", Err: structured(code)}
	} else if e.DType, e.bigEndian, err = parseDescr(code); err != nil {
		e.Unsupported = &Unsupported{DType: cmp.Or(code, descr), Err: err}
	}
	switch e.Shape, err = parseTuple(shape); {
	case errors.Is(err, strconv.ErrRange):
		return e, fault.New(fault.ErrShape, "the header claims the shape %.120q, whose size overflows", shape)
	case err != nil:
		return e, malformed()
	}
	return e, e.checkShape()
}

// listEnd returns the place after the bracket that closes a Python list, given what follows the one that opens it, or -1.
func listEnd(text string) int {
	var quote byte // that began the string which the scan is in
	for i, depth := 0, 1; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case c == '[':
			depth++
		case c == ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func structured(fields string) error {
	if strings.Contains(fields, "'|O'") {
		return fault.New(fault.ErrUnsupported, "it is a structured object array, which is a Python pickle; save each field by itself")
	}
	return fault.New(fault.ErrUnsupported, "it is a structured array; save each field by itself")
}

func parseTuple(text string) ([]int, error) {
	text = strings.TrimSpace(text[1 : len(text)-1])
	sizes := []int{}
	if text == "" {
		return sizes, nil
	}
	for field := range strings.SplitSeq(strings.TrimSuffix(text, ","), ",") {
		// Python 2 put an L after a long integer.
		size, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(field), "L"))
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}
