package onnx

import (
	"cmp"
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
)

// loadWeights checks every tensor before it copies any.
func (p *Program) loadWeights(f *File) {
	narrow, info := p.onlyNarrowed(), p.device.Info()
	room := cmp.Or(info.Memory, math.MaxInt64)
	for _, s := range f.tensors {
		if s.location != "" {
			f.externalData(s)
		} else {
			s.checkSize()
		}
		// Tensors may share their external data, so a small file can ask for any amount.
		if room -= int64(s.bytes() >> bit(narrow[s])); room < 0 {
			check(fault.New(axle.ErrOutOfMemory, "out of memory: its weights need more than the %d bytes that %s may use", info.Memory, info.Spec))
		}
	}
	for _, s := range f.tensors {
		from, data := f.own, []byte(nil)
		if s.location != "" {
			from, data = f.externalFile(s), f.externalData(s)
		} else {
			data = s.elements()
		}
		v := &value{dtype: dtypeOf(s.element), shape: s.shape, fixed: true}
		if s.value = v; sizeOf(s.shape) <= mostOnHost {
			v.data = append([]byte{}, data...)
			for i := 0; i < len(data) && v.dtype == axle.Bool; i++ {
				v.data[i] = min(data[i], 1) // as the device would have it
			}
			continue
		}
		v.tensor = p.scope.Track(axle.FromBytes(p.device, v.dtype, data, s.shape...))
		check(v.tensor.Err())
		from.Evict(data)
		if narrow[s] {
			p.narrowWeight(v)
		}
	}
}
