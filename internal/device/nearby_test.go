package device

import "testing"

func TestBuffersKeptNearbyAreNotLive(t *testing.T) {
	r := newRig(t, Config{})
	p := r.Planned.(*planned).pool
	held := r.upload([]byte{1, 2, 3})
	p.nearby.wanted.Store(true)
	const rounds = 3 * mostNearby
	for i := range rounds {
		for range 2 {
			b := r.upload(append([]byte{byte(i)}, make([]byte, i)...))
			r.expect(b, byte(i))
			r.Free(b)
		}
	}
	if p.nearby.hits.Load() == 0 {
		t.Error("no buffer was found nearby")
	}
	if s := r.Stats(false); s.BuffersLive != 1 || s.BytesLive != 3 || s.PoolHits+s.PoolMisses != 1+2*rounds {
		t.Errorf("%+v", s)
	}
	p.nearby.wanted.Store(true)
	r.Free(held)
	if r.Trim(); r.ledger.bytes.Load() != 0 {
		t.Errorf("%d bytes are left after Trim", r.ledger.bytes.Load())
	}
}
