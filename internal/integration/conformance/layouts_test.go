package conformance

import (
	"fmt"
	"testing"

	"github.com/axle/axle"
)

// These are large enough for a CPU to interleave, to walk a row in runs, and to transpose before it reads.
func TestLayoutsThatSpareGathers(t *testing.T) {
	f32 := axle.Float32
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, width := range []int{2, 4} {
			verify(t, d, fmt.Sprint("runs of ", width), func(p *program) {
				x := p.random(f32, 33, 1003/width)
				x.do("Unsqueeze", 2).do("Pad", 2, 1, width-2, 3).out()
				x.do("Unsqueeze", 2).do("Mul", p.random(f32, 33, 1, width)).out()
			})
		}
		verify(t, d, "a gain for each part of a row", func(p *program) {
			x := p.small(f32, 3, 5*37)
			centred := x.do("Sub", x.do("Max", 1).do("Unsqueeze", 1)).do("Exp")
			centred.do("Div", centred.do("Sum", 1).do("Unsqueeze", 1)).do("Reshape", 3, 5, 37).do("Mul", p.small(f32, 5, 1)).out()
		})
		verify(t, d, "readers of a transpose", func(p *program) {
			x := p.small(f32, 19, 70).do("Transpose", 1, 0)
			x.do("Reshape", 35, 2, 19).do("Max", 1).out()
			x.do("Mul", p.small(f32, 70, 19)).do("Sum", 1).out()
			x.do("Take", p.indices(axle.Int32, 0, 70, 50), 0).out()
			x.do("Pad", 0, 2, 1, 0).out()
		})
		for _, n := range []int{2, 16, 17, 47, 64, 65} {
			verify(t, d, fmt.Sprint("a table of ", n), func(p *program) { p.random(f32, n).do("Take", p.indices(axle.Int32, -n, n, 203), 0).out() })
		}
		verify(t, d, "rows that share a scatter's indices", func(p *program) {
			p.small(f32, 41, 30).each("Scatter ScatterAdd ScatterMax", p.indices(axle.Int32, -30, 30, 403), p.small(f32, 41, 403), 1)
		})
	})
}
