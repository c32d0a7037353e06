package device

import (
	"errors"
	"testing"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

func TestSizeClasses(t *testing.T) {
	previous := 0
	for bytes := 1; bytes < 1<<61; previous++ {
		class, room := classOf(bytes)
		same, sameRoom := classOf(room)
		if class != previous+1 || class >= classCount || room < bytes || room > bytes+bytes/8+smallestRoom ||
			same != class || sameRoom != room {
			t.Fatalf("%d bytes get class %d of %d bytes, after class %d", bytes, class, room, previous)
		}
		bytes = room + 1
	}
}

func TestPoolFigures(t *testing.T) {
	r := newRig(t, Config{})
	a, b, empty := r.upload(make([]byte, 1000)), r.upload(make([]byte, 100)), r.upload(nil)
	r.Free(a)
	r.Free(b)
	r.Free(empty)
	r.upload(make([]byte, 1001))
	want := Stats{
		BuffersLive: 1, BytesLive: 1001, BytesPeak: 1100, Uploads: 4, BytesUploaded: 2101,
		PoolHits: 1, PoolMisses: 3, PoolClasses: 1, BytesPooled: 128,
	}
	if got := r.Stats(true); got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	r.Trim()
	want = Stats{BuffersLive: 1, BytesLive: 1001, BytesPeak: 1001, PoolFrees: 1}
	if got := r.Stats(false); got != want || r.ledger.bytes.Load() != 1024 {
		t.Errorf("after Trim, %d bytes are held and got %+v", r.ledger.bytes.Load(), got)
	}
}

func TestPooledMemoryGivesWay(t *testing.T) {
	const limit = 100_001
	for _, cfg := range []Config{{MemoryLimit: limit}, {}} {
		r := newRig(t, cfg)
		if cfg.MemoryLimit == 0 {
			r.ledger.capacity = limit + limit/8
		}
		for size := limit; size > 100; size -= size / 5 {
			r.Free(r.upload(make([]byte, size)))
			if cfg.MemoryLimit > 0 && r.ledger.bytes.Load() > limit {
				t.Errorf("%d bytes are held", r.ledger.bytes.Load())
			}
		}
		half := r.upload(make([]byte, 60_000))
		if _, err := r.Upload(dtype.Uint8, nil, make([]byte, 60_000)); !errors.Is(err, fault.ErrOutOfMemory) {
			t.Errorf("got %v", err)
		}
		r.Free(half)
		r.upload(make([]byte, limit))
	}
}

func TestPoolIsBounded(t *testing.T) {
	r := newRig(t, Config{})
	p := newPool(r.ledger, Info{}, 0)
	defer p.close()
	for size := 8 << 20; size < 24<<20; size += size / 7 {
		b, err := p.take(size, false)
		r.must(err)
		p.give(b)
	}
	if s := p.stats; s.BytesPooled > alwaysPooled || s.PoolFrees == 0 || s.BytesPooled != r.ledger.bytes.Load() {
		t.Errorf("%d bytes are held; %+v", r.ledger.bytes.Load(), s)
	}
}

// reporting is a backend with so much memory.
type reporting struct {
	Backend
	memory int64
}

func (r reporting) Info() Info { return Info{Memory: r.memory} }

func TestABufferTooLargeToBePooledIsNotRoundedUp(t *testing.T) {
	const memory, bytes = 1 << 20, 1<<19 + 1000
	p := newPool(reporting{newRig(t, Config{}).ledger, memory}, Info{Memory: memory}, 0)
	b, err := p.take(bytes, false)
	if err != nil || b.room != bytes {
		t.Fatalf("got %+v and %v", b, err)
	}
	p.give(b)
	p.trim()
}
