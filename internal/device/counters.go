package device

import (
	"time"

	"github.com/axle/axle/internal/multicore"
)

// Counters are the cumulative figures of Stats. Times are in nanoseconds.
type Counters struct {
	Launches, Compiles, Submits                               multicore.Counter
	Uploads, Downloads, BytesUploaded, BytesDownloaded        multicore.Counter
	CompileTime, RecordTime, SubmitTime, WaitTime, DeviceTime multicore.Counter
}

// Read returns the figures, and zeroes them if reset is set. The memory figures are left to the caller.
func (c *Counters) Read(reset bool) Stats {
	get := func(v *multicore.Counter) int64 {
		if reset {
			return v.Take()
		}
		return v.Load()
	}
	return Stats{
		Launches:        get(&c.Launches),
		Compiles:        get(&c.Compiles),
		Submits:         get(&c.Submits),
		Uploads:         get(&c.Uploads),
		Downloads:       get(&c.Downloads),
		BytesUploaded:   get(&c.BytesUploaded),
		BytesDownloaded: get(&c.BytesDownloaded),
		CompileTime:     time.Duration(get(&c.CompileTime)),
		RecordTime:      time.Duration(get(&c.RecordTime)),
		SubmitTime:      time.Duration(get(&c.SubmitTime)),
		WaitTime:        time.Duration(get(&c.WaitTime)),
		DeviceTime:      time.Duration(get(&c.DeviceTime)),
	}
}
