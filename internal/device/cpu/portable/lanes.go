package portable

import "github.com/axle/axle/internal/dtype"

// setBits writes one element.
func setBits(d []byte, bits uint64) {
	switch len(d) {
	case 1:
		d[0] = byte(bits)
	case 2:
		view[uint16](d)[0] = uint16(bits)
	case 4:
		view[uint32](d)[0] = uint32(bits)
	default:
		view[uint64](d)[0] = bits
	}
}

// bitsOf reads one element.
func bitsOf(x []byte) uint64 {
	switch len(x) {
	case 1:
		return uint64(x[0])
	case 4:
		return uint64(view[uint32](x)[0])
	}
	return view[uint64](x)[0]
}

// fill repeats an element through d, whose length is a power of two.
func fill(d, element []byte) {
	var w uint64
	switch {
	case len(d) < 32:
		for i := 0; i < len(d); i += len(element) {
			copy(d[i:], element)
		}
		return
	case len(element) == 1:
		w = uint64(element[0]) * 0x0101010101010101
	case len(element) == 4:
		w = uint64(view[uint32](element)[0]) * (1<<32 + 1)
	default:
		w = view[uint64](element)[0]
	}
	quads := view[[4]uint64](d)
	for i := range quads {
		q := &quads[i]
		q[0], q[1], q[2], q[3] = w, w, w, w
	}
}

// count writes base, base+1, ... to d.
func count[T integer](db, baseb []byte) op {
	d, base := view[T](db), view[T](baseb)
	return func() {
		d, first := d, base[0]
		for i := range d {
			d[i] = first + T(i)
		}
	}
}

// shuffle gives lane i the element i&keep ^ flip.
func shuffle(t dtype.T, d, x []byte, keep, flip int) op {
	if t.Size() == 4 {
		return shuffleWords(view[uint32](d), view[uint32](x), keep, flip)
	}
	return shuffleWords(view[uint64](d), view[uint64](x), keep, flip)
}

func shuffleWords[W word](d, x []W, keep, flip int) op {
	return func() {
		for i := range d {
			d[i] = x[i&keep^flip]
		}
	}
}

// below sets lane i to base+i < limit.
func below(t dtype.T, d, base, limit []byte) op {
	switch t {
	case dtype.Int32:
		return belowAs[int32](d, base, limit)
	case dtype.Uint32:
		return belowAs[uint32](d, base, limit)
	case dtype.Int64:
		return belowAs[int64](d, base, limit)
	}
	return belowAs[uint64](d, base, limit)
}

func belowAs[T integer](db, baseb, limitb []byte) op {
	d, base, limit, yes := view[bool](db), view[T](baseb), view[T](limitb), []byte{1}
	return func() {
		first, end := base[0], limit[0]
		if last := first + T(len(d)-1); first <= last && last < end {
			fill(db, yes)
			return
		}
		for i := range d {
			d[i] = first+T(i) < end
		}
	}
}
