package spreadsheet

import (
	"slices"
	"strings"
	"testing"
)

func TestReadsWhatPeopleSave(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		Selection
	}{
		"plain":          {content: "é,y\n1234.5,1\n-2,3"},
		"Windows":        {content: "\xe9;y\r\n1.234,5;1\r\n-2;3\r\n;\r\n"},
		"UTF-16":         {content: "\xff\xfe" + strings.Join(strings.Split("X\ty\n1234.5\t1\n-2\t3\n", ""), "\x00") + "\x00"},
		"titled":         {content: "\ufeffsep=,\rOur 5\" survey\r\r É , Y ,\r\"1,234.5\", 1,\r\r−2,3e0,\r"},
		"row numbers":    {content: ",x,y\n0,1\u00a0234.50,1\n1,-2.,+3\n"},
		"chosen columns": {"y|town|x\n1|Ely|1,234.5\n3||-2\n", Selection{X: []string{"X"}}},
		"missing":        {"x,y\n1234.5,1\nNA,2\n7\n-2,3\n", Selection{SkipMissing: true}},
		"given mark":     {"x;y\n1234,500;1,000\n-2;3\n", Selection{Decimal: ','}},
	} {
		c.Y = "y"
		got, err := Read([]byte(c.content), c.Selection)
		if err != nil || len(got.Columns) != 2 || !slices.Equal(slices.Concat(got.Columns[0].Values, got.Columns[1].Values), []float64{1, 3, 1234.5, -2}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestBadChoicesOfColumns(t *testing.T) {
	for want, x := range map[string]string{`no column is named "z"`: "z", "chosen twice": "Y"} {
		if _, err := Read([]byte("x,y\n"), Selection{Y: "y", X: []string{x}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
