package spreadsheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// row is a record that is not empty, with its cells tidied.
type row struct {
	line  int
	cells []string
}

// decode reads UTF-8, UTF-16 with a byte order mark, or else what Western Windows saves.
func decode(content []byte) (string, error) {
	var unmarked encoding.Encoding = charmap.Windows1252
	if utf8.Valid(content) {
		unmarked = utf.UTF8
	}
	content, _, err := transform.Bytes(utf.BOMOverride(unmarked.NewDecoder()), content)
	if err != nil || bytes.IndexByte(content, 0) >= 0 {
		return "", errors.New(`it is not a text file; save it as "CSV UTF-8"`)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x1a", "").Replace(strings.ToValidUTF8(string(content), "\ufffd")), nil
}

// tidy makes one plain space of each run of white space and control characters, and drops those at the ends.
func tidy(cell string) string {
	return norm.NFC.String(strings.Join(strings.FieldsFunc(cell, func(c rune) bool {
		return unicode.IsSpace(c) || unicode.In(c, unicode.Cc, unicode.Cf)
	}), " "))
}

func indexOf(cells []string, name string) int {
	if i := slices.Index(cells, tidy(name)); i >= 0 {
		return i
	}
	return slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(cell, tidy(name)) })
}

func filled(cells []string) []string {
	return slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return cell == "" })
}

// split returns the rows from the header on. The header is the first to have the name and another, under any separator.
func split(text, name string) (rows []row, separator rune, err error) {
	var widest row
	for _, separator := range ",;\t|" {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
		for {
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil && rows != nil {
				return nil, 0, err
			} else if err != nil {
				continue // a title may have stray quotes
			}
			for i := range cells {
				cells[i] = tidy(cells[i])
			}
			line, _ := reader.FieldPos(0)
			used := filled(cells)
			if rows != nil && len(used) > 0 || len(used) > 1 && indexOf(used, name) >= 0 {
				rows = append(rows, row{line, cells})
			} else if len(used) > len(widest.cells) {
				widest = row{line, used}
			}
		}
		if rows != nil {
			return rows, separator, nil
		}
	}
	if widest.cells == nil {
		return nil, 0, errors.New("it is empty")
	}
	return nil, 0, fmt.Errorf("no row names %q and another column; line %d has %.40q", name, widest.line, widest.cells[:min(len(widest.cells), 20)])
}
