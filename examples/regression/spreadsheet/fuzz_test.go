package spreadsheet

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// checkPrintable fails if the text could control the terminal that shows it.
func checkPrintable(t *testing.T, text string) {
	t.Helper()
	isControl := func(r rune) bool {
		return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isControl) {
		t.Errorf("not plain text: %.400q", text)
	}
}

// FuzzTable demands a table of finite numbers under plain names, which reads the same once it is written out plainly.
func FuzzTable(f *testing.F) {
	for _, content := range []string{
		"x,y\n1234.5,1\n-2,3", "\xe9;y\r\n1.234,5;1\r\n-2;NA\r\n;\r\n", "\xff\xfex\x00\t\x00y\x00\n\x001\x00\t\x002\x00",
		"\ufeffsep=,\rOur 5\" survey\r\r É , Y ,\r\"1,234.5\", 1,\r\r−2,3e0,\rTotal,1", "y|\x1b[2J\u202e\n1|1e999\n",
		"\ufeff\x9b,y\n1,2",
	} {
		f.Add([]byte(content), true)
	}
	f.Fuzz(func(t *testing.T, content []byte, skipMissing bool) {
		got, err := Read(content, Selection{Y: "y", SkipMissing: skipMissing})
		if err != nil {
			checkPrintable(t, err.Error())
			return
		}
		lines := make([]string, 1+len(got.Columns[0].Values))
		for _, c := range got.Columns {
			checkPrintable(t, c.Name)
			if len(c.Values) != len(lines)-1 {
				t.Fatalf("%s has %d values, not %d", c.Name, len(c.Values), len(lines)-1)
			}
			lines[0] += `"` + strings.ReplaceAll(c.Name, `"`, `""`) + `",`
			for i, v := range c.Values {
				if lines[1+i] += fmt.Sprint(v, ","); math.IsNaN(v) || math.IsInf(v, 0) {
					t.Fatalf("%s has %v", c.Name, v)
				}
			}
		}
		again, err := Read([]byte(strings.Join(lines, "\n")), Selection{Y: "y", Decimal: '.'})
		if err != nil || !reflect.DeepEqual(again.Columns, got.Columns) {
			t.Errorf("%v is read again as %v, %v", got.Columns, again.Columns, err)
		}
	})
}
