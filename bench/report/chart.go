package main

import (
	"bytes"
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/axle/axle/bench/results"
)

// The chart has its own background, so that it reads the same on a light page and a dark one.
// Blue and orange stay apart in the common kinds of colour blindness.
var (
	paper  = color.White
	ink    = color.Gray{0x20}
	grey   = color.Gray{0x68}
	faint  = color.Gray{0xe0}
	ahead  = color.RGBA{0x56, 0xa5, 0xdc, 0xff}
	behind = color.RGBA{0xf0, 0x8c, 0x28, 0xff}
)

// Lengths are in points.
const (
	rowHeight  = 30
	namesWidth = 170
	panelWidth = 250
	valueWidth = 82 // of the ratios and the peers' names, at a panel's left
	margin     = 10
)

// The axis has the same length for the same factor either side of 1. What lies beyond its ends is drawn at them.
const least, most = 1.0 / 8, 8.0

const legend = "axle's speed over that of the fastest peer, which is named. Blue is faster and orange is slower."

func style(size vg.Length, c color.Color, x text.XAlignment) text.Style {
	face := font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
	return text.Style{Color: c, Font: face, XAlign: x, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
}

// caption writes a line of text above a smaller one.
func caption(c draw.Canvas, at vg.Point, align text.XAlignment, main, detail string) {
	c.FillText(style(11, ink, align), vg.Point{X: at.X, Y: at.Y + 5}, main)
	c.FillText(style(8, grey, align), vg.Point{X: at.X, Y: at.Y - 6}, detail)
}

// drawChart draws a panel for each kind of device, side by side, in a format such as "svg".
func drawChart(s summary, format string) ([]byte, error) {
	rows := len(s.lines)
	width, height := vg.Length(namesWidth+2*panelWidth+margin), vg.Length(rowHeight*(rows+2)+2*margin)
	image, err := draw.NewFormattedCanvas(width, height, format)
	if err != nil {
		return nil, err
	}
	c := draw.New(image)
	c.SetColor(paper)
	c.Fill(c.Path())
	y := func(row int) vg.Length { return height - margin - rowHeight*(vg.Length(row)+1.5) }
	for row, l := range s.lines {
		caption(c, vg.Point{X: margin, Y: y(row)}, text.XLeft, l.label, l.detail)
	}
	c.FillText(style(9, ink, text.XCenter), vg.Point{X: width / 2, Y: margin + 2}, legend)
	for i, kind := range deviceKinds {
		p := panel{c, vg.Length(namesWidth + panelWidth*i)}
		caption(c, vg.Point{X: p.x(1), Y: y(-1)}, text.XCenter, kind, s.machines[i])
		p.grid(y(0)+rowHeight/2, y(rows)+rowHeight/2)
		for row, l := range s.lines {
			if l.rows[i] != nil {
				p.bar(l.rows[i].Peers[0], y(row))
			}
		}
	}
	var out bytes.Buffer
	_, err = image.WriteTo(&out)
	// Few browsers have this font, and Arial has the same widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif")), err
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
		switch {
		case ratio < 1:
			label = fmt.Sprintf("1/%g", 1/ratio)
		case ratio == 1:
			rule.Color = ink
		case ratio == most:
			label = "≥" + label
		}
		p.StrokeLine2(rule, p.x(ratio), top, p.x(ratio), bottom)
		p.FillText(style(8, grey, text.XCenter), vg.Point{X: p.x(ratio), Y: bottom - 8}, label)
	}
}

func (p panel) bar(peer results.Figure, y vg.Length) {
	const half = 7
	fill, from, to := ahead, p.x(1), p.x(peer.Ratio)
	if peer.Ratio < 1 {
		fill = behind
	}
	p.FillPolygon(fill, []vg.Point{{X: from, Y: y - half}, {X: to, Y: y - half}, {X: to, Y: y + half}, {X: from, Y: y + half}})
	caption(p.Canvas, vg.Point{X: p.left + valueWidth, Y: y}, text.XRight, results.Times(peer.Ratio), peer.ShortName())
}
