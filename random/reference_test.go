package random_test

import (
	"encoding/json"
	"math"
	"math/big"
	"math/bits"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/random"
)

// The vectors are Random123's known answers for threefry2x32 with 20 rounds.
func TestPublishedVectors(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, c := range []struct {
			key, counter uint64
			want         []uint32
		}{
			{0, 0, []uint32{0x6b200159, 0x99ba4efe}},
			{0xffffffff_ffffffff, 0xffffffff_ffffffff, []uint32{0x1cb996fc, 0xbb002be7}},
			{0x13198a2e_03707344, 0x243f6a88_85a308d3, []uint32{0xc4923a9c, 0x483df7a0}},
		} {
			// Fold is the bare function of a key and a counter.
			if got := devicetest.Read[uint32](t, random.Fold(random.Key(d, c.key), c.counter)); !slices.Equal(got, c.want) {
				t.Errorf("key %x, counter %x: got %x, want %x", c.key, c.counter, got, c.want)
			}
		}
	})
}

const seed = 0x0123456789abcdef

// block is Threefry-2x32-20 under seed, in plain Go and round by round as the paper gives it.
func block(counter uint64) uint64 {
	k := [3]uint32{seed >> 32, seed & math.MaxUint32}
	k[2] = k[0] ^ k[1] ^ 0x1bd11bda
	a, b := uint32(counter>>32)+k[0], uint32(counter)+k[1]
	for round := range 20 {
		a += b
		b = bits.RotateLeft32(b, [8]int{13, 15, 26, 6, 17, 29, 16, 24}[round%8]) ^ a
		if s := round/4 + 1; round%4 == 3 {
			a, b = a+k[s%3], b+k[(s+1)%3]+uint32(s)
		}
	}
	return uint64(a)<<32 | uint64(b)
}

func word(i uint64) uint32 { return uint32(block(i)>>32) ^ uint32(block(i)) }

// secondBlock is the counter of an element's second block, less its position.
const secondBlock = 1 << 62

func matches[T axle.Element](t *testing.T, name string, x *axle.Tensor, want func(i uint64) T) {
	t.Helper()
	got := devicetest.Read[T](t, x)
	if len(got) == 0 {
		t.Errorf("%s is empty", name)
	}
	for i, v := range got {
		if v != want(uint64(i)) {
			t.Errorf("%s[%d] is %v, want %v", name, i, v, want(uint64(i)))
			return
		}
	}
}

func TestSameBitsAsPlainGo(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		key := random.Key(d, seed)
		matches(t, "Bits uint64", random.Bits(key, axle.Uint64, 7, 37), block)
		matches(t, "Bits int8", random.Bits(key, axle.Int8, 259), func(i uint64) int8 { return int8(word(i)) })
		matches(t, "Bits scalar", random.Bits(key, axle.Uint32), word)
		matches(t, "Split", axle.Concat(0, random.Split(key, 3)...), func(i uint64) uint32 { return uint32(block(i/2) >> (32 * (1 - i%2))) })
		matches(t, "Fold", random.Fold(key, axle.FromSlice(d, []int32{-1, 0, 1})), func(i uint64) uint32 { return uint32(block(i/2-1) >> (32 * (1 - i%2))) })
		matches(t, "Bernoulli", random.Bernoulli(key, 0.25, 259), func(i uint64) bool { return word(i) < 1<<30 })
		matches(t, "never", random.Bernoulli(key, 0, 259), func(uint64) bool { return false })
		matches(t, "always", random.Bernoulli(key, 1, 259), func(uint64) bool { return true })

		matches(t, "Uniform float64", random.Uniform(key, axle.Float64, 259), func(i uint64) float64 { return float64(block(i)>>12) / (1 << 52) })
		for dt, precision := range map[axle.DType]int{axle.Float32: 23, axle.Float16: 10, axle.BFloat16: 7} {
			matches(t, "Uniform "+dt.String(), random.Uniform(key, dt, 259).Cast(axle.Float64), func(i uint64) float64 {
				return math.Ldexp(float64(word(i)>>(32-precision)), -precision)
			})
		}
	})
}

func TestIntegersScale128Bits(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, c := range []struct {
			dt     axle.DType
			lo, hi int64
		}{
			{axle.Int32, 5, 6}, {axle.Int32, -3, 4}, {axle.Int8, -128, 128}, {axle.Uint32, 0, 1 << 32},
			{axle.Int64, 0, 3 << 61}, {axle.Int64, math.MinInt64, math.MaxInt64},
		} {
			x := random.Integers(random.Key(d, seed), c.dt, c.lo, c.hi, 259)
			matches(t, "Integers "+c.dt.String(), x.Cast(axle.Int64), func(i uint64) int64 {
				r := new(big.Int).SetUint64(block(i))
				r.Lsh(r, 64).Or(r, new(big.Int).SetUint64(block(secondBlock+i)))
				r.Mul(r, new(big.Int).Sub(big.NewInt(c.hi), big.NewInt(c.lo))).Rsh(r, 128)
				return r.Add(r, big.NewInt(c.lo)).Int64()
			})
		}
	})
}

func TestNormalIsBoxMuller(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		// Near zero the error is that of the radial number's rounding, magnified by the square root.
		for dt, tolerance := range map[axle.DType]float64{axle.Float64: 1e-14, axle.Float32: 1e-5, axle.Float16: 2e-3} {
			for i, got := range devicetest.Floats(t, random.Normal(random.Key(d, seed), dt, 259)) {
				b := block(uint64(i))
				radial, turn := (float64(b>>32)+0.5)/(1<<32), float64(uint32(b))/(1<<32)
				if dt == axle.Float64 {
					radial, turn = 1-float64(b>>12)/(1<<52), float64(block(secondBlock+uint64(i))>>12)/(1<<52)
				}
				if want := math.Sqrt(-2*math.Log(radial)) * math.Cos(math.Pi*turn); !(math.Abs(got-want) <= tolerance) {
					t.Fatalf("%v element %d is %v, want %v", dt, i, got, want)
				}
			}
		}
	})
}

func TestAgreesWithJAX(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), need.Python(t, "jax"), "testdata/draw.py")
	cmd.Stderr = os.Stderr
	var want struct {
		Bits    []uint32
		Float32 []float32
		Float64 []float64
	}
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &want)
	}
	if err != nil {
		t.Fatal(err)
	}
	keys := random.Split(random.Fold(random.Key(devicetest.Open(t, "cpu"), seed), 7), 3)
	matches(t, "Bits", random.Bits(keys[0], axle.Uint32, 5, 9), func(i uint64) uint32 { return want.Bits[i] })
	matches(t, "Uniform", random.Uniform(keys[1], axle.Float32, 5, 9), func(i uint64) float32 { return want.Float32[i] })
	matches(t, "Uniform", random.Uniform(keys[2], axle.Float64, 5, 9), func(i uint64) float64 { return want.Float64[i] })
}
