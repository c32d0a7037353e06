package axle

import (
	"math"
	"sync/atomic"
)

// drawTimes is taint tracking for random numbers: it says when the latest draws that a tensor depends on were made.
// A function that is traced once and run many times repeats the draws that it makes, and package mcmc refuses such
// a function. The times tell its draws from data that were drawn before it was called, evaluated or not.
type drawTimes struct {
	all      uint64
	constant uint64 // from a key that was no placeholder
}

// drawClock advances when a trace or a watch begins. A draw only reads it.
var drawClock atomic.Uint64

// fromFreshKey is the time of a key that differs in each run of a function, and so of all that depends on it.
const fromFreshKey = math.MaxUint64

func (d drawTimes) join(other drawTimes) drawTimes {
	return drawTimes{all: max(d.all, other.all), constant: max(d.constant, other.constant)}
}

func drawTimesOf(ts []*Tensor) (times drawTimes) {
	for _, t := range ts {
		times = times.join(t.draws)
	}
	return times
}

// replayed gives the times for a call of a function that was traced from began on: its own draws are made again.
func (d drawTimes) replayed(began uint64) drawTimes {
	if d.all >= began {
		d.all = max(d.all, drawClock.Load())
	}
	if d.constant >= began {
		d.constant = drawClock.Load()
	}
	return d
}

// markDraw records that t, which no one else has yet, is a random draw.
func markDraw(t *Tensor) {
	if t.failure() != nil {
		return
	}
	now := drawTimes{all: drawClock.Load()}
	if traced, _ := t.device.lazy.Check(&t.handle); !traced {
		now.constant = now.all
	}
	t.draws = t.draws.join(now)
}

// watchDraws returns a predicate for whether a tensor depends on a draw that is made from now on, other than one from
// the placeholder freshKey, which may be nil.
func watchDraws(freshKey *Tensor) func(*Tensor) bool {
	if freshKey.failure() == nil {
		freshKey.draws.all = fromFreshKey
	}
	began := drawClock.Add(1)
	return func(t *Tensor) bool {
		return t.failure() == nil && (t.draws.constant >= began || t.draws.all >= began && t.draws.all != fromFreshKey)
	}
}
