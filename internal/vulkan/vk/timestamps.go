package vk

import "unsafe"

// Timestamps is a list of readings of the device's clock, each to be taken once. They need TimestampBits.
type Timestamps uintptr

// NewTimestamps makes room for n readings.
func (d *Device) NewTimestamps(n int) (Timestamps, error) {
	pool, err := d.create(createQueryPool, unsafe.Pointer(&queryPoolCreateInfo{
		header: header{sType: typeQueryPoolCreateInfo}, queryType: queryTypeTimestamp, queryCount: uint32(n),
	}))
	if err == nil {
		d.call(resetQueryPool, d.handle, pool, 0, uintptr(n))
	}
	return Timestamps(pool), err
}

// FreeTimestamps frees a list that no queued work uses.
func (d *Device) FreeTimestamps(t Timestamps) { d.destroy(destroyQueryPool, uintptr(t)) }

// Stamp records the taking of reading i, once all earlier work is done.
func (d *Device) Stamp(c CommandBuffer, t Timestamps, i int) {
	d.call(cmdWriteTimestamp, uintptr(c), pipelineStageBottomOfPipe, uintptr(t), uintptr(i))
}

// ReadTimestamps fills ticks with the first readings, and reports whether they have all been taken.
func (d *Device) ReadTimestamps(t Timestamps, ticks []uint64) bool {
	result, _ := d.status(getQueryPoolResults, d.handle, uintptr(t), 0, uintptr(len(ticks)),
		uintptr(8*len(ticks)), uintptr(unsafe.Pointer(&ticks[0])), 8, queryResult64)
	return result == Success
}
