package main

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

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
		got, err := readTable(content, selection{y: "y", skipMissing: skipMissing})
		if expect.PlainText(t, err); err != nil {
			return
		}
		lines := make([]string, 1+len(got.columns[0].values))
		for _, c := range got.columns {
			expect.PlainText(t, c.name)
			expect.Same(t, len(c.values), len(lines)-1)
			lines[0] += `"` + strings.ReplaceAll(c.name, `"`, `""`) + `",`
			for i, v := range c.values {
				if lines[1+i] += fmt.Sprint(v, ","); math.IsNaN(v) || math.IsInf(v, 0) {
					t.Fatalf("%s has %v", c.name, v)
				}
			}
		}
		again, err := readTable([]byte(strings.Join(lines, "\n")), selection{y: "y", decimal: '.'})
		expect.OK(t, err)
		expect.Same(t, again.columns, got.columns)
	})
}
