package vulkan

import (
	"time"

	"github.com/axle/axle/internal/device/vulkan/vk"
)

// timer is two timestamps, at the start and the end of a command buffer. The zero timer does nothing.
// A command buffer has its own, because one that only read the clock would add microseconds to its batch.
type timer struct {
	stamps vk.Timestamps
	first  int
}

// timers hands out timers. It is guarded by the queue's lock.
type timers struct {
	dev   *vk.Device
	lists []vk.Timestamps
	free  []timer
	ticks [2]uint64
}

func (ts *timers) take() (timer, error) {
	const perList = 256
	if ts.dev.TimestampBits == 0 {
		return timer{}, nil
	}
	if len(ts.free) == 0 {
		list, err := ts.dev.NewTimestamps(2 * perList)
		if err != nil {
			return timer{}, err
		}
		ts.lists = append(ts.lists, list)
		for i := range perList {
			ts.free = append(ts.free, timer{stamps: list, first: 2 * i})
		}
	}
	t := ts.free[len(ts.free)-1]
	ts.free = ts.free[:len(ts.free)-1]
	return t, nil
}

func (ts *timers) give(t timer) {
	if t != (timer{}) {
		ts.free = append(ts.free, t)
	}
}

func (ts *timers) start(c vk.CommandBuffer, t timer) {
	if t != (timer{}) {
		ts.dev.Stamp(c, t.stamps, t.first)
	}
}

func (ts *timers) stop(c vk.CommandBuffer, t timer) {
	if t != (timer{}) {
		ts.dev.Stamp(c, t.stamps, t.first+1)
	}
}

// read returns the time that a finished command buffer took, and readies its timer for the next use.
func (ts *timers) read(t timer) (took time.Duration) {
	if ts.dev.ReadTimestamps(t.stamps, t.first, ts.ticks[:]) {
		took = tickTime(ts.dev, (ts.ticks[1]-ts.ticks[0])&tickMask(ts.dev))
	}
	ts.dev.ResetTimestamps(t.stamps, t.first, 2)
	return took
}

func (ts *timers) close() {
	for _, list := range ts.lists {
		ts.dev.FreeTimestamps(list)
	}
}

func tickMask(dev *vk.Device) uint64 { return 1<<dev.TimestampBits - 1 }

func tickTime(dev *vk.Device, ticks uint64) time.Duration {
	return time.Duration(float64(ticks) * float64(dev.Properties.Limits.TimestampPeriod))
}
