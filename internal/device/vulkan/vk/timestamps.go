package vk

import "unsafe"

// Timestamps is a list of readings of the device's clock, each to be taken once until it is reset. They need TimestampBits.
// The methods on them are for the goroutine that records commands.
type Timestamps uintptr

// NewTimestamps makes room for n readings.
func (d *Device) NewTimestamps(n int) (Timestamps, error) {
	pool, err := d.create(createQueryPool, unsafe.Pointer(&queryPoolCreateInfo{
		header: header{sType: typeQueryPoolCreateInfo}, queryType: queryTypeTimestamp, queryCount: uint32(n),
	}))
	if err == nil {
		d.ResetTimestamps(Timestamps(pool), 0, n)
	}
	return Timestamps(pool), err
}

// FreeTimestamps frees a list that no queued work uses.
func (d *Device) FreeTimestamps(t Timestamps) { d.destroy(destroyQueryPool, uintptr(t)) }

// Stamp records the taking of reading i, once all earlier work is done.
func (d *Device) Stamp(c CommandBuffer, t Timestamps, i int) {
	d.record(cmdWriteTimestamp, uintptr(c), pipelineStageBottomOfPipe, uintptr(t), uintptr(i))
}

// ResetTimestamps lets n readings that no queued work uses be taken again.
func (d *Device) ResetTimestamps(t Timestamps, first, n int) {
	d.record(resetQueryPool, d.handle, uintptr(t), uintptr(first), uintptr(n))
}

// ReadTimestamps fills ticks with the readings from first on, and reports whether they have all been taken.
func (d *Device) ReadTimestamps(t Timestamps, first int, ticks []uint64) bool {
	d.scratch.timestamps = ticks // which puts them on the heap
	result := d.statusOften(&d.scratch.recording, getQueryPoolResults, d.handle, uintptr(t), uintptr(first), uintptr(len(ticks)),
		uintptr(8*len(ticks)), uintptr(unsafe.Pointer(&ticks[0])), 8, queryResult64)
	return result == Success
}
