package dlpack

import (
	"sync"

	"github.com/axle/axle"
)

// mirror is a host copy of a tensor's memory on a GPU, through which Go reads its elements. A tensor never changes,
// so the copy is made once, when it is first needed.
type mirror struct {
	mu    sync.Mutex
	bytes *Array
}

// fetch returns the address of the copy of b, which has a user and is not empty.
func (m *mirror) fetch(b *buffer) (uintptr, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes == nil {
		g, _ := measure(TypeOf(axle.Uint8), Layout{Shape: []int{b.size}}) // so many bytes exist
		whole := newArray(b, b.start, g)
		defer whole.Close()
		bytes, err := hostBytes(whole, whole.Stream())
		if err != nil {
			return 0, err
		}
		m.bytes = bytes
	}
	return m.bytes.Address(), nil
}

func (m *mirror) close() { m.bytes.Close() }
