package random_test

import (
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/random"
)

// draws has each function, and the most kernels that it may take. A new key takes one to hash and one to pack.
var draws = map[string]struct {
	draw     func(key *axle.Tensor) *axle.Tensor
	launches int64
}{
	"Bits":        {func(k *axle.Tensor) *axle.Tensor { return random.Bits(k, axle.Uint16, 30, 40) }, 1},
	"Uniform":     {func(k *axle.Tensor) *axle.Tensor { return random.Uniform(k, axle.Float32, 30, 40) }, 1},
	"Normal":      {func(k *axle.Tensor) *axle.Tensor { return random.Normal(k, axle.Float64, 30, 40) }, 1},
	"Integers":    {func(k *axle.Tensor) *axle.Tensor { return random.Integers(k, axle.Int32, -5, 5, 30, 40) }, 1},
	"Bernoulli":   {func(k *axle.Tensor) *axle.Tensor { return random.Bernoulli(k, 0.3, 30, 40) }, 1},
	"Fold":        {func(k *axle.Tensor) *axle.Tensor { return random.Fold(k, 3) }, 2},
	"Split":       {func(k *axle.Tensor) *axle.Tensor { return random.Split(k, 1)[0] }, 2},
	"Permutation": {func(k *axle.Tensor) *axle.Tensor { return random.Permutation(k, 100) }, 3},
}

func TestDrawsFuseAndHoldNoMemory(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for name, c := range draws {
		key := random.Key(d, 1)
		x := c.draw(key)
		d.ResetStats()
		if err := axle.Eval(t.Context(), x); err != nil {
			t.Fatal(err)
		}
		key.Close()
		x.Close()
		if s := d.Stats(); s.Launches > c.launches || s.BuffersLive != 0 {
			t.Errorf("%s took %d launches, and left %d buffers", name, s.Launches, s.BuffersLive)
		}
	}
}

func TestDrawsJoinTheKeysScope(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, c := range draws {
		scope := axle.NewScope()
		x := c.draw(scope.Track(random.Key(d, 1)))
		devicetest.Floats(t, x)
		scope.Close()
		devicetest.Refused(t, x, axle.ErrClosed)
	}
}

func TestJitGivesTheSameDraws(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for name, c := range draws {
		compiled := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{c.draw(in[0])} })
		var last []float64
		for seed := range uint64(2) {
			got := devicetest.Floats(t, compiled(random.Key(d, seed))[0])
			if !slices.Equal(got, devicetest.Floats(t, c.draw(random.Key(d, seed)))) || slices.Equal(got, last) {
				t.Errorf("%s under Jit does not follow seed %d", name, seed)
			}
			last = got
		}
	}
}

func TestEmptyDraws(t *testing.T) {
	key := random.Key(devicetest.Open(t, "cpu"), 1)
	x := random.Normal(key, axle.Float32, 3, 0, 2)
	if got := devicetest.Floats(t, x); len(got) != 0 || !slices.Equal(x.Shape(), []int{3, 0, 2}) || len(random.Split(key, 0)) != 0 {
		t.Errorf("got %v of shape %v", got, x.Shape())
	}
}

func TestBadArguments(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	key, closed := random.Key(d, 1), random.Key(d, 1)
	closed.Close()
	for name, c := range draws {
		devicetest.Refused(t, c.draw(nil), nil, "nil")
		devicetest.Refused(t, c.draw(closed), axle.ErrClosed)
		devicetest.Refused(t, c.draw(key.Cast(axle.Int32)), axle.ErrDType, "random."+name, "random_test.go:", "uint32[2]")
		devicetest.Refused(t, c.draw(axle.Concat(0, key, key)), axle.ErrShape, "uint32[4]")
	}
	devicetest.Refused(t, random.Uniform(key, axle.Int32, 3), axle.ErrDType, "int32")
	devicetest.Refused(t, random.Normal(key, 0, 3), axle.ErrDType)
	devicetest.Refused(t, random.Uniform(key, axle.Float32, 2, -1), axle.ErrShape, "[2 -1]")
	devicetest.Refused(t, random.Normal(key, axle.Float64, 1<<40, 1<<40), axle.ErrShape, "too large")
	devicetest.Refused(t, random.Bits(key, axle.Int4, 3), axle.ErrDType, "int4")
	devicetest.Refused(t, random.Integers(key, 0, 0, 3), axle.ErrDType)
	devicetest.Refused(t, random.Integers(key, axle.Int32, 3, 3), nil, "empty")
	devicetest.Refused(t, random.Integers(key, axle.Int8, 0, 129), axle.ErrDType, "cannot hold")
	devicetest.Refused(t, random.Integers(key, axle.Uint64, -1, 1), axle.ErrDType, "cannot hold")
	devicetest.Refused(t, random.Bernoulli(key, math.NaN()), nil, "NaN")
	devicetest.Refused(t, random.Permutation(key, -1), axle.ErrShape, "-1")
	devicetest.Refused(t, random.Split(key, -1)[0], axle.ErrShape, "-1")
	devicetest.Refused(t, random.Split(nil, 2)[1], nil, "nil")
	devicetest.Refused(t, random.Fold(key, 0.5), axle.ErrDType)
	devicetest.Refused(t, random.Fold(key, axle.Full(d, axle.Float32, 1)), axle.ErrDType, "float32")
}
