package spreadsheet

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// spelling matches a number with a decimal mark, whose thousands may be grouped by the other mark, a space or an apostrophe.
func spelling(mark, other string) *regexp.Regexp {
	return regexp.MustCompile(`^[-+−]?((\d+|[1-9]\d{0,2}([ '’` + other + `]\d{3})+)([` + mark + `]\d*)?|[` + mark + `]\d+)([eE][-+]?\d+)?$`)
}

var (
	withPoint, withComma = spelling(".", ","), spelling(",", ".")
	fromPoint            = strings.NewReplacer("−", "-", " ", "", "'", "", "’", "", ",", "")
	fromComma            = strings.NewReplacer("−", "-", " ", "", "'", "", "’", "", ".", "", ",", ".")
)

func parse(text string, decimal byte) (v float64, ok bool) {
	pattern, plain := withPoint, fromPoint
	if decimal == ',' {
		pattern, plain = withComma, fromComma
	}
	if !pattern.MatchString(text) {
		return 0, false
	}
	v, err := strconv.ParseFloat(plain.Replace(text), 64)
	return v, err == nil
}

// numbers reads the cells with one decimal mark: that given, or else that of the first number which can have only one.
func numbers(cells []cell, decimal byte, separator rune) ([]float64, error) {
	reason := "--decimal says"
	var ambiguous *cell
	for i := 0; decimal == 0 && i < len(cells); i++ {
		asPoint, point := parse(cells[i].text, '.')
		asComma, comma := parse(cells[i].text, ',')
		if point != comma {
			decimal, reason = map[bool]byte{true: '.', false: ','}[point], fmt.Sprintf("line %d has in %q", cells[i].line, cells[i].text)
		} else if asPoint != asComma && ambiguous == nil && (separator != ',' || strings.Contains(cells[i].text, ",")) {
			ambiguous = &cells[i] // but between commas, 1.234 has a decimal point
		}
	}
	if decimal == 0 && ambiguous != nil {
		return nil, fmt.Errorf("%v, where the mark may be decimal or group thousands; give --decimal point or --decimal comma", *ambiguous)
	}
	values := make([]float64, len(cells))
	for i, c := range cells {
		var ok bool
		if values[i], ok = parse(c.text, decimal); ok {
			continue
		}
		if _, other := parse(c.text, '.'+','-decimal); other && decimal != 0 {
			return nil, fmt.Errorf("%v, but the decimal mark is %q, as %s", c, decimal, reason)
		}
		return nil, fmt.Errorf("%v, not a plain number; correct it, or choose other columns with --x", c)
	}
	return values, nil
}
