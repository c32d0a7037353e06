package main

import (
	"bytes"
	"fmt"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// The chart has its own background, so that it reads the same on a light page and a dark one.
// Blue and orange stay apart in the common kinds of colour blindness.
var (
	paper  = color.White
	ink    = color.Gray{0x20}
	faint  = color.Gray{0xe0}
	ahead  = color.RGBA{0x56, 0xa5, 0xdc, 0xff}
	behind = color.RGBA{0xf0, 0x8c, 0x28, 0xff}
)

// Lengths are in points.
const (
	rowHeight  = 17
	namesWidth = 200
	panelWidth = 230
	valueWidth = 42 // of the figures, at a panel's left
	margin     = 10
)

// The axis has the same length for the same factor either side of 1. What lies beyond its ends is drawn at them.
const least, most = 1.0 / 4, 8.0

const legend = "Bars: axle's speed over the fastest peer's, in blue if ahead and orange if behind. Lines: worst to best shape. Triangles: goals."

func style(size vg.Length, x text.XAlignment) text.Style {
	face := font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
	return text.Style{Color: ink, Font: face, XAlign: x, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
}

// render draws a panel for each device, side by side, in a format such as "svg".
func render(lines []line, format string) ([]byte, error) {
	works, devices := order(lines)
	width, height := vg.Length(namesWidth+panelWidth*max(len(devices), 2)+margin), vg.Length(rowHeight*(len(works)+3)+2*margin)
	image, err := draw.NewFormattedCanvas(width, height, format)
	if err != nil {
		return nil, err
	}
	c := draw.New(image)
	c.SetColor(paper)
	c.Fill(c.Path())
	y := func(row int) vg.Length { return height - margin - rowHeight*(vg.Length(row)+1.5) }
	for row, work := range works {
		c.FillText(style(10, text.XRight), vg.Point{X: namesWidth, Y: y(row)}, work)
	}
	c.FillText(style(9, text.XCenter), vg.Point{X: width / 2, Y: y(len(works) + 1)}, legend)
	for i, device := range devices {
		p := panel{c, vg.Length(namesWidth + panelWidth*i)}
		c.FillText(style(12, text.XCenter), vg.Point{X: p.x(1), Y: y(-1)}, device)
		p.grid(y(0)+rowHeight/2.0, y(len(works))+rowHeight/2.0)
		for _, l := range lines {
			if l.on == device {
				p.bar(l, y(slices.Index(works, l.work)))
			}
		}
	}
	var out bytes.Buffer
	_, err = image.WriteTo(&out)
	// Few browsers have this font, and Arial has the same widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif")), err
}

// order lists the works and the devices as they come. A work that only a later device has follows the one before it there.
func order(lines []line) (works, devices []string) {
	at := -1
	for _, l := range lines {
		if !slices.Contains(devices, l.on) {
			devices = append(devices, l.on)
		}
		if !slices.Contains(works, l.work) {
			works = slices.Insert(works, at+1, l.work)
		}
		at = slices.Index(works, l.work)
	}
	return works, devices
}

type panel struct {
	draw.Canvas
	left vg.Length
}

func (p panel) x(ratio float64) vg.Length {
	along := plot.LogScale{}.Normalize(least, most, min(max(ratio, least), most))
	return p.left + valueWidth + margin + vg.Length(along)*(panelWidth-valueWidth-2*margin)
}

func (p panel) grid(top, bottom vg.Length) {
	for ratio := least; ratio <= most; ratio *= 2 {
		rule, label := draw.LineStyle{Color: faint, Width: 0.75}, fmt.Sprintf("%g×", ratio)
		switch ratio {
		case 1:
			rule.Color = ink
		case most:
			label = "≥" + label
		}
		p.StrokeLine2(rule, p.x(ratio), top, p.x(ratio), bottom)
		p.FillText(style(8, text.XCenter), vg.Point{X: p.x(ratio), Y: bottom - rowHeight/2.0}, label)
	}
}

func (p panel) bar(l line, y vg.Length) {
	const half = 5
	fill, from, to := ahead, p.x(1), p.x(l.ratio)
	if l.ratio < 1 {
		fill = behind
	}
	p.FillPolygon(fill, []vg.Point{{X: from, Y: y - half}, {X: to, Y: y - half}, {X: to, Y: y + half}, {X: from, Y: y + half}})
	if l.worst < l.best {
		p.StrokeLine2(draw.LineStyle{Color: ink, Width: 1}, p.x(l.worst), y, p.x(l.best), y)
	}
	goal := p.x(l.goal)
	p.FillPolygon(ink, []vg.Point{{X: goal, Y: y + 2}, {X: goal - 3, Y: y + 7}, {X: goal + 3, Y: y + 7}})
	p.FillText(style(10, text.XRight), vg.Point{X: p.left + valueWidth, Y: y}, l.label)
}
