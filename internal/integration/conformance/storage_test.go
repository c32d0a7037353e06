package conformance

import (
	"bytes"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/axle/axle"
)

// Every bit must survive a transfer or a view: NaN payloads, subnormals and signs of zero too.
func TestBytesRoundTrip(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		host := open(t, "cpu:portable")
		for _, dt := range allTypes {
			sampled(t, dt.String(), func(t *testing.T) {
				needDTypes(t, d, dt)
				p := newProgram(d, 1)
				for _, shape := range awkwardShapes {
					data := p.random(dt, shape...).want.Bytes()
					if dt.IsFloat() {
						data = p.random(axle.Uint8, len(data)).want.Bytes()
					}
					x := axle.FromBytes(d, dt, data, append([]int{1}, shape...)...)
					raw, err := axle.Fetch(t.Context(), x, x.Reshape(product(shape)), x.To(host).To(d), x.To(d))
					must(t, err)
					for i, way := range []string{"a read", "Reshape", "To another device and back", "To its own device"} {
						if !bytes.Equal(raw[i], data) {
							t.Errorf("%v: %s changes the bytes", shape, way)
						}
					}
				}
			})
		}
	})
}

func roundTrip[T interface {
	axle.Element
	comparable
}](t *testing.T, d *axle.Device, dt axle.DType, values ...T) {
	t.Run(dt.String(), func(t *testing.T) {
		needDTypes(t, d, dt)
		x := axle.FromSlice(d, values)
		if x.DType() != dt || x.Rank() != 1 || x.Size() != len(values) || x.Dim(-1) != len(values) || x.Device() != d {
			t.Errorf("got %v%v, want a %v vector of %d", x.DType(), x.Shape(), dt, len(values))
		}
		expect(t, x, values...)
		into := make([]T, len(values))
		must(t, axle.ReadInto(into, x))
		item, err := axle.Item[T](axle.FromSlice(d, values[1:2]))
		must(t, err)
		if item != values[1] || into[1] != values[1] {
			t.Errorf("Item gives %v and ReadInto %v, want %v", item, into[1], values[1])
		}
	})
}

func TestGoSlicesRoundTrip(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		roundTrip(t, d, axle.Bool, false, true, true)
		roundTrip[int8](t, d, axle.Int8, math.MinInt8, math.MaxInt8, -1)
		roundTrip[int16](t, d, axle.Int16, math.MinInt16, math.MaxInt16, -1)
		roundTrip[int32](t, d, axle.Int32, math.MinInt32, math.MaxInt32, -1)
		roundTrip[int64](t, d, axle.Int64, math.MinInt64, math.MaxInt64, -1)
		roundTrip[uint8](t, d, axle.Uint8, 0, math.MaxUint8, 1)
		roundTrip[uint16](t, d, axle.Uint16, 0, math.MaxUint16, 1)
		roundTrip[uint32](t, d, axle.Uint32, 0, math.MaxUint32, 1)
		roundTrip[uint64](t, d, axle.Uint64, 0, math.MaxUint64, 1)
		roundTrip[axle.F16](t, d, axle.Float16, 0x3c00, 0xfbff, 1)
		roundTrip(t, d, axle.BFloat16, axle.NewBF16(1), axle.NewBF16(-3e38), 1)
		roundTrip[float32](t, d, axle.Float32, 0.1, math.MaxFloat32, math.SmallestNonzeroFloat32)
		roundTrip(t, d, axle.Float64, 0.1, math.MaxFloat64, math.SmallestNonzeroFloat64)
	})
}

func TestPackedElementsAreLowBitsFirst(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		expect[int8](t, axle.FromBytes(d, axle.Int4, []byte{0xf1, 0x08}, 3).Cast(axle.Int8), 1, -1, -8)
		expect[int8](t, axle.FromBytes(d, axle.Uint2, []byte{0b11_10_01_00, 0b10}, 5).Cast(axle.Int8), 0, 1, 2, 3, 2)
		raw, err := axle.Fetch(t.Context(), axle.FromSlice(d, []int8{-2, 1, 0, -1, -1}).Cast(axle.Int2))
		must(t, err)
		if want := []byte{0b11_00_01_10, 0b11}; !bytes.Equal(raw[0], want) {
			t.Errorf("packed to %08b, want %08b", raw[0], want)
		}
	})
}

func TestPackedLengths(t *testing.T) {
	verifyTypes(t, packedTypes, func(p *program, dt axle.DType) {
		for _, shape := range [][]int{{}, {0}, {3}, {3, 3}, {1027}} {
			p.random(dt, shape...).do("Cast", axle.Int8).out()
			p.random(axle.Int32, shape...).do("Cast", dt).out()
		}
	})
}

func TestReadAtMovesOnlyItsRange(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		data := tabulate(100_003, func(i int) uint8 { return uint8(i * 7) })
		x := axle.FromSlice(d, data).Not().Not()
		must(t, axle.Eval(t.Context(), x))
		d.ResetStats()
		for _, span := range [][2]int{{0, 1}, {1, 3}, {4093, 11}, {len(data) - 5, 5}, {17, 0}} {
			got := make([]byte, span[1])
			if n, err := x.ReadAt(got, int64(span[0])); n != len(got) || err != nil && !errors.Is(err, io.EOF) {
				t.Errorf("ReadAt%v = %d, %v", span, n, err)
			} else if !bytes.Equal(got, data[span[0]:][:n]) {
				t.Errorf("ReadAt%v gives %v", span, got)
			}
		}
		if moved := d.Stats().BytesDownloaded; moved > 1000 {
			t.Errorf("reading 20 bytes moved %d", moved)
		}
		for off, want := range map[int]int{len(data) - 2: 2, len(data): 0, len(data) + 9: 0} {
			if n, err := x.ReadAt(make([]byte, 8), int64(off)); n != want || !errors.Is(err, io.EOF) {
				t.Errorf("ReadAt %d gives %d, %v, want %d and EOF", off, n, err, want)
			}
		}
		if _, err := x.ReadAt(make([]byte, 1), -1); err == nil {
			t.Error("a negative offset is no error")
		}
	})
}

func TestCasts(t *testing.T) {
	verifyTypes(t, allTypes, func(p *program, from axle.DType) {
		values := edges(from)
		if from.IsFloat() {
			// The ends of each integer range, and the ties and the ends of each float's.
			for _, bits := range []int{1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64} {
				end := math.Ldexp(1, bits)
				values = append(values, end, -end, end-0.5, end-1, -end-1, end*(1-2*twin(from).Roundoff()))
			}
			for _, to := range floatTypes {
				u, tiny, large := twin(to).Roundoff(), twin(to).SmallestNormal(), twin(to).Largest()
				values = append(values, 1+u, 1+3*u, 1+u+u/64, tiny*u, tiny*u*3, tiny*(1-u), large, large*(1+u/4), large*(1+u))
			}
		} else {
			for _, precision := range []int{8, 11, 24, 53} {
				values = append(values, int64(1)<<precision+1, int64(1)<<precision+3, -int64(1)<<precision-1)
			}
			values = append(values, 65519, 65520, int64(1)<<60+1<<36+1, uint64(1)<<63+1<<39+1)
		}
		for len(values) < 201 {
			values = append(values, p.number(from))
		}
		x := p.vector(from, values...)
		for _, to := range p.device.Info().DTypes {
			// Packing is a kernel of its own for each pair, so two sources of each kind stand for the rest.
			if to.Bits() >= 8 || from.Bits() == 32 || from == axle.Int4 || from == axle.Bool {
				x.do("Cast", to).out()
			}
		}
	})
}

func TestBitcasts(t *testing.T) {
	verifyTypes(t, numberTypes, func(p *program, from axle.DType) {
		x := p.vector(from, edges(from)...)
		for _, to := range numberTypes {
			if to.Bits() == from.Bits() {
				x.do("Bitcast", to).out()
				x.do("Neg").do("Bitcast", to).do("Less", 1).out()
			}
		}
	})
}
