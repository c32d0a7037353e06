package device

import (
	"testing"

	"github.com/axle/axle/internal/compile/plan"
)

func TestProgramsShareWhatTheSameStepsKeepOfTheSameBuffer(t *testing.T) {
	r := newRig(t, Config{})
	var programs []Program
	run := func(in Buffer, first, then int, want byte, launches int64) {
		t.Helper()
		once := adding(first, 2, 0)
		once.Const = true
		p := r.load(planOf([]plan.Slot{{Bytes: 1, Const: true}}, once, adding(then, 1, 2)))
		programs = append(programs, p)
		r.Stats(true)
		out, err := r.launch(t.Context(), p, in, false)
		if err != nil {
			t.Fatal(err)
		}
		r.expect(out, want)
		r.Free(out)
		if r.Stats(false).Launches != launches {
			t.Errorf("%d launches for %d, want %d", r.Stats(false).Launches, want, launches)
		}
	}
	in := r.upload([]byte{5})
	run(in, 10, 1, 16, 2)
	run(in, 10, 2, 17, 1)
	programs[0].Release()
	run(in, 10, 3, 18, 1)
	run(in, 20, 1, 26, 2)
	r.Free(in)
	run(r.upload([]byte{50}), 10, 1, 61, 2) // the same memory, from the pool
	for _, p := range programs[1:] {
		p.Release()
	}
	if live := r.Stats(false).BuffersLive; live != 1 {
		t.Errorf("%d buffers are live, not the input alone", live)
	}
}
