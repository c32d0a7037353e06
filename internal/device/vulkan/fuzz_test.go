package vulkan

import (
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

// FuzzPipelineCache puts any bytes where the driver's cache is kept, under a right checksum. A cache must still open.
func FuzzPipelineCache(f *testing.F) {
	r, dir := newRig(f, quiet, nil), f.TempDir()
	first := expect.Must(openPipelineCache(r.dev, dir, r.Info()))
	defer first.close()
	whole := expect.Must(r.dev.PipelineCacheData(first.handle))
	for _, stored := range [][]byte{nil, whole, whole[:len(whole)/2], append(whole, "more"...)} {
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		first.disk.Put(cacheEntry, stored)
		c, err := openPipelineCache(r.dev, dir, r.Info())
		expect.OK(t, err)
		defer c.close()
		if data, err := r.dev.PipelineCacheData(c.handle); err != nil || len(data) < 32 || [32]byte(data) != [32]byte(whole) {
			t.Errorf("the cache begins %.32x, %v; want the header %.32x", data, err, whole)
		}
	})
}
