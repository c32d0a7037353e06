package main

import (
	"bytes"
	"errors"
	"image/color"
	"image/png"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestChartIsCurrent(t *testing.T) {
	text, err := os.ReadFile("../" + page)
	if err != nil {
		t.Fatal(err)
	}
	lines, err := parse(string(text))
	if err != nil {
		t.Fatal(err)
	}
	want, err := render(lines, "svg")
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../" + chart)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got, want) {
		t.Errorf("%s does not show the table in %s; run: go run -C bench ./chart", chart, page)
	}
}

const table = `
| work | on | ratio | worst row | best row | against | goal | result |
|---|---|--:|--:|--:|---|--:|---|
| sums | GPU | 2.00× | 1.50× | 120× | JAX | 1× | met |
| NUTS | GPU |  |  |  |  | 100× | not measured |

| work | axle |
|---|--:|
| other | 1 s |
`

func TestParse(t *testing.T) {
	if got, err := parse(table); err != nil || !slices.Equal(got, []line{{"sums", "GPU", "2.00×", 2, 1.5, 120, 1}}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"fast", "0×", "NaN", "Inf", "2 | 3"} {
		if _, err := parse(strings.Replace(table, "2.00×", bad, 1)); err == nil || errors.Is(err, errNoTable) {
			t.Errorf("a ratio of %q gives %v", bad, err)
		}
	}
}

func TestLossTakesAsMuchRoomAsWin(t *testing.T) {
	data, err := render([]line{{"a", "GPU", "", 3, 3, 3, 8}, {"a", "CPU", "", 1.0 / 3, 1.0 / 3, 1.0 / 3, 8}}, "png")
	if err != nil {
		t.Fatal(err)
	}
	image, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	pixels := map[color.Color]float64{}
	for y := range image.Bounds().Dy() {
		for x := range image.Bounds().Dx() {
			pixels[color.RGBAModel.Convert(image.At(x, y))]++
		}
	}
	if ratio := pixels[behind] / pixels[ahead]; !(0.85 < ratio && ratio < 1.15) {
		t.Errorf("a third has %v pixels, and three times has %v", pixels[behind], pixels[ahead])
	}
}
