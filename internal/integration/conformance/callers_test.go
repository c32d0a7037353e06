package conformance

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
)

// Requests share a function, and sometimes a tensor. They chain calls, close in every order, and leave results unread.
func TestConcurrentRequestsKeepToTheirOwnData(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const size, callers = 8, 24
		table := []int32{3, 1, 4, 1, 5, 9, 2, 6}
		scope := axle.NewScope()
		weights, common := scope.Track(axle.FromSlice(d, table)), scope.Track(axle.FromSlice(d, make([]int32, size)))
		step := axle.Jit(func(in ...*axle.Tensor) tensors {
			sums := in[0].Add(weights.Take(in[1], 0)).CumSum(0)
			return tensors{sums.Sub(sums.Max()).Add(in[0]), sums.Sum()}
		})
		plain := func(x []int32, at int32) []int32 {
			sums, total := make([]int32, size), int32(0)
			for i := range x {
				total += x[i] + table[at%size]
				sums[i] = total
			}
			for i, peak := 0, slices.Max(sums); i < size; i++ {
				sums[i] += x[i] - peak
			}
			return sums
		}
		atOnce(callers, func(caller int) {
			rng := rand.New(rand.NewPCG(uint64(caller), 1))
			for range 12 {
				want, x, wantErr := make([]int32, size), common, error(nil)
				if rng.IntN(8) > 0 {
					want[rng.IntN(size)] = int32(caller)
					x = axle.FromSlice(d, want)
				}
				var later tensors
				for range 1 + rng.IntN(3) {
					at := rng.Int32N(size)
					if rng.IntN(16) == 0 {
						at, wantErr = size, axle.ErrIndex
					}
					index := axle.FromSlice(d, []int32{at})
					out := step(x, index)
					for _, done := range (tensors{x, index, out[1]}) {
						if done != common && rng.IntN(2) == 0 {
							done.Close()
						} else if done != common {
							later = append(later, done)
						}
					}
					x, want = out[0], plain(want, at)
				}
				if got, err := axle.Read[int32](x); !errors.Is(err, wantErr) || err == nil && !slices.Equal(got, want) {
					t.Errorf("got %v and error %v, want %v and %v", got, err, want, wantErr)
				}
				for _, done := range append(later, x) {
					done.Close()
				}
			}
		})
		expect(t, weights, table...) // which also fetches any flags that are left
		must(t, scope.Close())
		if s := d.Stats(); s.BuffersLive > 1 {
			t.Errorf("%d buffers of %d bytes are left, and the function needs only its weights", s.BuffersLive, s.BytesLive)
		}
	})
}
