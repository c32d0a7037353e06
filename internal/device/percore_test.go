package device

import "testing"

func TestBuffersInThePerCoreCacheAreNotLive(t *testing.T) {
	r := newRig(t, Config{})
	p := r.Planned.(*planned).pool
	held := r.upload([]byte{1, 2, 3})
	p.perCore.enabled.Store(true)
	const rounds = 3 * mostPerCore
	for i := range rounds {
		for range 2 {
			b := r.upload(append([]byte{byte(i)}, make([]byte, i)...))
			r.expect(b, byte(i))
			r.Free(b)
		}
	}
	if p.perCore.hits.Load() == 0 {
		t.Error("no buffer was found in the per-core cache")
	}
	if s := r.Stats(false); s.BuffersLive != 1 || s.BytesLive != 3 || s.PoolHits+s.PoolMisses != 1+2*rounds {
		t.Errorf("%+v", s)
	}
	p.perCore.enabled.Store(true)
	r.Free(held)
	r.Trim()
	if r.ledger.bytes.Load() != 0 {
		t.Errorf("%d bytes are left after Trim", r.ledger.bytes.Load())
	}
}
