package driver

import (
	"sync/atomic"
	"time"
)

// Counters are the cumulative figures of Stats. Times are in nanoseconds.
type Counters struct {
	Launches, Compiles, Submits                               atomic.Int64
	Uploads, Downloads, BytesUploaded, BytesDownloaded        atomic.Int64
	CompileTime, RecordTime, SubmitTime, WaitTime, DeviceTime atomic.Int64
}

// Read returns the figures, and zeroes them if reset is set. The memory figures are left to the caller.
func (c *Counters) Read(reset bool) Stats {
	get := func(v *atomic.Int64) int64 {
		if reset {
			return v.Swap(0)
		}
		return v.Load()
	}
	return Stats{
		Launches: get(&c.Launches), Compiles: get(&c.Compiles), Submits: get(&c.Submits),
		Uploads: get(&c.Uploads), Downloads: get(&c.Downloads),
		BytesUploaded: get(&c.BytesUploaded), BytesDownloaded: get(&c.BytesDownloaded),
		CompileTime: time.Duration(get(&c.CompileTime)),
		RecordTime:  time.Duration(get(&c.RecordTime)),
		SubmitTime:  time.Duration(get(&c.SubmitTime)),
		WaitTime:    time.Duration(get(&c.WaitTime)),
		DeviceTime:  time.Duration(get(&c.DeviceTime)),
	}
}
