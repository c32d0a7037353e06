package vulkan

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
)

// report adds where the time of each iteration went.
func (r rig) report(b *testing.B) {
	s := r.counters.Read(true)
	b.ReportMetric(float64(s.Submits)/float64(b.N), "submits/op")
	b.ReportMetric(float64(s.RecordTime)/float64(b.N), "record-ns/op")
	b.ReportMetric(float64(s.SubmitTime)/float64(b.N), "submit-ns/op")
	b.ReportMetric(float64(s.DeviceTime)/float64(b.N), "device-ns/op")
}

// BenchmarkChain runs small dependent kernels, and then does nothing, waits, or reads a number.
func BenchmarkChain(b *testing.B) {
	r := newRig(b, quiet, nil)
	slots := []device.Block{r.upload(noise(0, 4*lanes*8))}
	reads := []device.Read{{Src: slots[0], Dst: make([]byte, 4)}}
	ctx := b.Context()
	for _, length := range []int{1, 4, 25} {
		prepared := r.prepare(slices.Repeat([]plan.Step{mix(8, 0, 0, 0, 1)}, length), 1, 0)
		for _, then := range []struct {
			name string
			do   func() error
		}{
			{"queue", func() error { return nil }},
			{"wait", func() error { return r.Wait(ctx) }},
			{"read", func() error { return r.Read(ctx, reads) }},
		} {
			b.Run(fmt.Sprintf("%d/%s", length, then.name), func(b *testing.B) {
				r := rig{r.backend, b}
				for range b.N {
					r.must(r.Run(ctx, prepared, slots))
					r.must(then.do())
				}
				r.must(r.Wait(ctx))
				r.report(b)
			})
		}
	}
}

// BenchmarkConcurrentCallers is a short chain and a read, from 100 goroutines.
func BenchmarkConcurrentCallers(b *testing.B) {
	r := newRig(b, quiet, nil)
	prepared := r.prepare(slices.Repeat([]plan.Step{mix(8, 0, 0, 0, 1)}, 4), 1, 0)
	const goroutines = 100
	slots := make([]device.Block, goroutines)
	for g := range slots {
		slots[g] = r.upload(noise(g, 4*lanes*8))
	}
	run := func(calls int) {
		var wg sync.WaitGroup
		for g := range goroutines {
			wg.Go(func() {
				reads := []device.Read{{Src: slots[g], Dst: make([]byte, 4)}}
				for i := g; i < calls; i += goroutines {
					if err := errors.Join(r.Run(b.Context(), prepared, slots[g:g+1]), r.Read(b.Context(), reads)); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		wg.Wait()
	}
	run(10 * goroutines) // makes the recordings
	r.counters.Read(true)
	b.ResetTimer()
	run(b.N)
	r.report(b)
}

func BenchmarkTransfer(b *testing.B) {
	r := newRig(b, quiet, nil)
	for _, size := range []int{64 << 10, 4 << 20, 256 << 20} {
		data := noise(0, size)
		blk := r.upload(data)
		b.Run(fmt.Sprintf("upload/%d", size), func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				rig{r.backend, b}.must(errors.Join(r.Write(blk, 0, data), r.Wait(b.Context())))
			}
		})
		b.Run(fmt.Sprintf("download/%d", size), func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				rig{r.backend, b}.must(r.Read(b.Context(), []device.Read{{Src: blk, Dst: data}}))
			}
		})
	}
}
