package conformance

import (
	"math"
	"sync"
	"testing"

	"github.com/axle/axle"
)

// oneLarge lets one test at a time hold hundreds of megabytes.
var oneLarge sync.Mutex

func onLarge(t *testing.T, f func(t *testing.T, d *axle.Device)) {
	if testing.Short() {
		t.Skip("too large for -short")
	}
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		oneLarge.Lock()
		defer oneLarge.Unlock()
		f(t, d)
		must(t, d.Close())
	})
}

// expectBytes checks the bytes of a Uint8 tensor around each of the positions.
func expectBytes(t *testing.T, x *axle.Tensor, want func(i int) uint8, positions ...int) {
	t.Helper()
	for _, at := range positions {
		from := min(max(at-32, 0), x.Size()-64)
		got := make([]byte, 64)
		if n, err := x.ReadAt(got, int64(from)); n != len(got) {
			t.Fatal(err)
		}
		for i, b := range got {
			if b != want(from+i) {
				t.Fatalf("byte %d is %d, want %d", from+i, b, want(from+i))
			}
		}
	}
}

// Some drivers bind at most 128 MiB of a buffer, and launch at most 65,535 groups along an axis.
func TestTensorOver128MiB(t *testing.T) {
	onLarge(t, func(t *testing.T, d *axle.Device) {
		const n = 128*mebibyte/4 + 1031
		data := tabulate(n, func(i int) int32 { return int32(i) })
		y := axle.FromSlice(d, data).Xor(0x55)
		must(t, axle.ReadInto(data, y))
		for i, got := range data {
			if got != int32(i)^0x55 {
				t.Fatalf("element %d is %d", i, got)
			}
		}
		expect[int32](t, y.Take(axle.FromSlice(d, []int32{-1, 1 << 25}), 0), (n-1)^0x55, 1<<25^0x55)
	})
}

func TestGridsOver65535Groups(t *testing.T) {
	onLarge(t, func(t *testing.T, d *axle.Device) {
		const rows, n = 70_001, 64
		x := axle.FromSlice(d, tabulate(rows*n, func(i int) int32 { return int32(i / n) }), rows, n)
		expect(t, x.Sum(1), tabulate(rows, func(i int) int32 { return int32(i * n) })...)
		batch := x.Cast(axle.Float32).Slice(1, 0, 4).Reshape(rows, 2, 2)
		expect(t, batch.MatMul(floats(d, 1, 2)), tabulate(2*rows, func(i int) float32 { return float32(i / 2 * 3) })...)
	})
}

func TestTensorOver2GiB(t *testing.T) {
	onLarge(t, func(t *testing.T, d *axle.Device) {
		const n = 1<<31 + 1 // 3 x 715,827,883
		if info := d.Info(); !info.GPU || info.MaxAllocation != 0 && info.MaxAllocation < n {
			t.Skip("needs a GPU that can allocate 2^31+1 bytes")
		}
		x := axle.Arange(d, axle.Int64, n).Mod(251).Cast(axle.Uint8)
		must(t, axle.Eval(t.Context(), x))
		y := x.Add(1).UpdateSlice(0, n-1, axle.FromSlice(d, []uint8{255}))
		want := func(i int) uint8 {
			if i == n-1 {
				return 255
			}
			return uint8(i%251 + 1)
		}
		expectBytes(t, y, want, 0, 1<<30, n)
		const rest = n % 251
		expect[int64](t, x.Cast(axle.Int64).Sum(), n/251*(250*251/2)+rest*(rest-1)/2)
		expect[int64](t, y.ArgMax(0), n-1)
		expect(t, y.Take(axle.FromSlice(d, []int64{n - 1, -2}), 0), 255, want(n-2))
		expectBytes(t, y.Reshape(3, -1).Transpose(), func(i int) uint8 { return want(i%3*(n/3) + i/3) }, 0, 1<<30, n)
	})
}

// The scores are never stored, so no tensor here is large. Their bias repeats in a way that fits neither rows nor heads,
// and can only be found from a score's place among all of them.
func TestAttentionOver2To31Scores(t *testing.T) {
	onLarge(t, func(t *testing.T, d *axle.Device) {
		if info := d.Info(); info.Spec != "cpu" && !info.GPU || isXLA(info.Spec) {
			t.Skip("needs a fast device that fuses attention")
		}
		const heads, n, period = 17, 12_000, 17
		q := axle.FromSlice(d, make([]float32, heads*n*2), heads, n, 2)
		v := axle.FromSlice(d, tabulate(heads*n, func(i int) float32 { return float32(i % n % period) }), heads, n, 1)
		bias := axle.FromSlice(d, tabulate(period, func(i int) float32 { return -50 * float32(min(i, 1)) })).Add(floats(d, 0, 0).Reshape(2, 1))
		scores := q.MatMul(q.Transpose(0, 2, 1)).Reshape(-1, 2, period).Add(bias).Reshape(heads, n, n)
		got, err := axle.Read[float32](scores.Softmax(-1).MatMul(v).Round())
		must(t, err)
		for row, x := range got {
			if want := float32((period - row*n%period) % period); x != want {
				t.Fatalf("row %d is %v, want %v", row, x, want)
			}
		}
	})
}

// Adding n terms in turn has an error of up to n roundoffs, and really loses 4% here.
// Blocks of sqrt(n) terms, the least that may be called blocked, have at most 2 sqrt(n).
func TestPromise4LongSumsAreBlocked(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		n := 1<<22 + 3
		if testing.Short() {
			n >>= 3
		}
		const term = float32(0.1)
		x := axle.FromSlice(d, tabulate(2*n, func(int) float32 { return term }))
		vector := x.Slice(0, 0, n)
		for name, sum := range map[string]*axle.Tensor{
			"Sum": vector.Sum(), "Sum of columns": x.Reshape(n, 2).Sum(0), "Mean": vector.Mean().Mul(n),
			"CumSum": vector.CumSum(0).Slice(0, -1, n), "MatMul": vector.MatMul(axle.Full(d, axle.Float32, 1, n)),
		} {
			want := float64(term) * float64(n)
			if got := read[float32](t, sum)[0]; !near(float64(got), want, 2*math.Sqrt(float64(n))*twin(axle.Float32).Roundoff()*want) {
				t.Errorf("%s of %d terms is %v, want %v", name, n, got, want)
			}
		}
	})
}

func TestTensorOver4GiB(t *testing.T) {
	onLarge(t, func(t *testing.T, d *axle.Device) {
		const rows, columns = 1<<16 + 3, 1<<16 + 1
		if info := d.Info(); !info.GPU || isXLA(info.Spec) || info.MaxAllocation < 4*rows*columns {
			t.Skip("the device has no room for it")
		}
		byRow := axle.Arange(d, axle.Int32, rows).Cast(axle.Uint8).Reshape(rows, 1)
		x := byRow.Add(axle.Arange(d, axle.Int32, columns).Mul(3).Cast(axle.Uint8))
		must(t, axle.Eval(t.Context(), x))
		want := func(i int) uint8 { return uint8(i/columns+3*(i%columns)) ^ 0x55 }
		expectBytes(t, x.Xor(0x55), want, 0, 1<<31, 1<<32, rows*columns)
	})
}
