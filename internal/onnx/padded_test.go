package onnx

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

func loadFolder(t *testing.T, d *axle.Device, dir string, o Options) *Program {
	f := expect.Must(Open(t.Context(), filepath.Join(dir, "model.onnx"), 0))
	defer f.Close()
	p := expect.Must(f.Load(t.Context(), d, o))
	t.Cleanup(p.Close)
	return p
}

// whyNotPadded returns the error of a case's padded trace.
func whyNotPadded(t *testing.T, d *axle.Device, dir string) error {
	p, scope := loadFolder(t, d, dir, Options{}), axle.NewScope()
	defer scope.Close()
	_, err := p.replayPadded(t.Context(), readInputs(t, d, scope, dir, p.graph.inputs), nil)
	return err
}

func paddedCases(t *testing.T, prefix string) []string {
	return slices.DeleteFunc(generated(t, "padded.py"), func(dir string) bool { return !strings.HasPrefix(filepath.Base(dir), prefix) })
}

func TestPaddedLayersMatchONNXRuntime(t *testing.T) {
	cases := paddedCases(t, "layer_")
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, dir := range cases {
			if d.Info().Spec != "cpu" && !strings.HasSuffix(dir, "_3_31_1") {
				continue
			}
			t.Run(filepath.Base(dir), func(t *testing.T) {
				expect.OK(t, whyNotPadded(t, d, dir))
				expect.OK(t, runFolder(t, d, dir, new(outcome)))
			})
		}
		expect.Same(t, devicetest.BuffersLive(t, d), 0)
	})
}

func TestPaddedLayersOnTheSchedulesOfAnH100(t *testing.T) {
	d := devicetest.Simulate(t, kerneltest.Target("Hopper"))
	for _, dir := range slices.Concat(paddedCases(t, "layer_gather_1_"), paddedCases(t, "layer_grouped_2_")) {
		expect.OK(t, runFolder(t, d, dir, new(outcome)))
	}
}

// A program may be refused, as when an axis is empty at some length, and is then traced at its true one.
func TestPaddedRandomProgramsMatchONNXRuntime(t *testing.T) {
	d, long, refused := devicetest.Open(t, "cpu"), 0, 0
	for _, dir := range paddedCases(t, "random_") {
		if err := runFolder(t, d, dir, new(outcome)); err != nil {
			t.Errorf("%s: %v", dir, err)
		}
		if strings.HasSuffix(dir, "_0") || strings.HasSuffix(dir, "_1") {
			continue
		}
		long++
		if err := whyNotPadded(t, d, dir); err != nil {
			refused++
			t.Logf("%s: %v", filepath.Base(dir), err)
		}
	}
	if long < 50 || refused > long/10 {
		t.Errorf("%d of %d programs on a long cache were not padded", refused, long)
	}
}

// generation steps a layer of padded.py on its own cache.
type generation struct {
	p     *Program
	cache []*axle.Tensor
}

func newGeneration(p *Program) *generation {
	empty := func() *axle.Tensor { return axle.Full(p.device, axle.Float32, 0, 1, 2, 0, 16) }
	return &generation{p: p, cache: []*axle.Tensor{empty(), empty()}}
}

func (x *generation) step(t *testing.T, ids ...int64) *axle.Tensor {
	in := []*axle.Tensor{axle.FromSlice(x.p.device, ids, 1, len(ids))}
	in = append(append(in, axle.Full(x.p.device, axle.Int64, 1, 1, x.cache[0].Dim(2)+len(ids))), x.cache...)
	out := expect.Must(x.p.Run(t.Context(), in))
	axle.Close(in...)
	x.cache = out[1:]
	return out[0]
}

// With a causal mask, a text's last token gives the same whether the text is read at once or token by token.
func TestATextIsTracedOnceForEachBucket(t *testing.T) {
	const length = 200
	ids := make([]int64, length)
	for i := range ids {
		ids[i] = int64(i * i % 50)
	}
	for name, between := range map[string]func(t *testing.T, x *generation){
		"as it is returned": func(*testing.T, *generation) {},
		"evaluated":         func(t *testing.T, x *generation) { expect.OK(t, axle.Eval(t.Context(), x.cache...)) },
		"with NaN cut off its end": func(_ *testing.T, x *generation) {
			for i, c := range x.cache {
				longer := c.Pad(2, 0, x.p.Capacity(c.Dim(2), 256)-c.Dim(2), math.NaN())
				x.cache[i] = longer.Slice(2, 0, c.Dim(2))
				axle.Close(c, longer)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, traces := devicetest.Open(t, "cpu"), make(map[*pass]bool)
			p := loadFolder(t, d, paddedCases(t, "layer_gather_1")[0], Options{})
			p.options.watch = func(c *call, _ string) { traces[c.frame.pass] = true }
			whole := newGeneration(p)
			want := devicetest.Read[float32](t, whole.step(t, ids...))
			x, got := newGeneration(p), make([]float32, len(want))
			for i, id := range ids {
				y := x.step(t, id)
				for head, row := range slices.Collect(slices.Chunk(devicetest.Read[float32](t, y), 16)) {
					copy(got[(head*length+i)*16:], row)
				}
				y.Close()
				between(t, x)
			}
			if !slices.EqualFunc(got, want, func(x, y float32) bool { return max(x-y, y-x) <= 1e-5 }) {
				t.Errorf("the steps give %v, and the whole text %v", got[len(got)-16:], want[len(want)-16:])
			}
			expect.Same(t, len(traces), 2+4) // the whole text, the first token, and capacities of 32, 64, 128 and 256
		})
	}
}

// A cache grows in place, which must not show in another continuation of it.
func TestConcurrentStepsMayShareACache(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, layer := range []string{"layer_gather_1", "layer_grouped_1"} {
		p := loadFolder(t, d, paddedCases(t, layer)[0], Options{})
		prompted := func() *generation {
			x := newGeneration(p)
			expect.OK(t, axle.Eval(t.Context(), x.step(t, 5, 6, 7), x.step(t, 8)))
			return x
		}
		continued := func(x *generation, id int64) []float32 {
			expect.OK(t, axle.Eval(t.Context(), x.step(t, id)))
			return devicetest.Read[float32](t, x.step(t, 1))
		}
		shared, got := prompted(), make([][]float32, 4)
		var group sync.WaitGroup
		for i := range got {
			branch := &generation{p: p, cache: []*axle.Tensor{shared.cache[0].To(d), shared.cache[1].To(d)}}
			group.Go(func() { got[i] = continued(branch, int64(i)) })
		}
		axle.Close(shared.cache...)
		group.Wait()
		for i := range got {
			if want := continued(prompted(), int64(i)); !slices.Equal(got[i], want) {
				t.Errorf("%s: branch %d gives %v, and %v alone", layer, i, got[i], want)
			}
		}
	}
}

func TestACacheThatIsClosedGrowsInPlace(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	x := newGeneration(loadFolder(t, d, paddedCases(t, "layer_gather_1")[0], Options{}))
	step := func() error { return axle.Eval(t.Context(), x.step(t, 3)) }
	expect.OK(t, axle.Eval(t.Context(), x.step(t, make([]int64, 300)...)))
	expect.OK(t, step())
	expect.OK(t, step())
	attended := false
	for _, k := range expect.Must(d.Profile(t.Context(), step)).Kernels {
		attended = attended || strings.Contains(k.Name, "attention")
		if k.Name == "copy" {
			t.Errorf("%d bytes are copied", k.Bytes)
		}
	}
	if !attended {
		t.Error("attention is not one kernel")
	}
}

func TestBucketsHoldTheirLengths(t *testing.T) {
	for fresh := 1; fresh < 300; fresh += 7 {
		for past := 1; past < 700; past++ {
			step := shortestStep << (fresh % 6)
			b, capacity := spanOfCache(past, fresh, step)
			if _, again := spanOfCache(b.least, fresh, step); past < b.least || past > b.most || b.most+fresh != capacity || again != capacity {
				t.Fatalf("%d tokens after %d are in %+v", fresh, past, b)
			}
		}
	}
}

func TestACachesPaddingIsBoundedInBytes(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, c := range []struct{ weights, token, wide, narrow int }{
		{weights: 1 << 20, token: 1 << 10, wide: 256, narrow: 128},
		{weights: 1 << 10, token: 1 << 10, wide: 128, narrow: 128},
		{weights: 1 << 30, token: 1 << 10, wide: 1024, narrow: 128},
		{weights: 1 << 30, token: 45 << 10, wide: 512, narrow: 128},
		{weights: 1 << 30, token: 256 << 10, wide: 64, narrow: 64},
		{weights: 1 << 30, token: 4 << 20, wide: 16, narrow: 16},
	} {
		if wide, narrow := (&Program{device: d, weightBytes: int64(c.weights)}).steps(c.token); wide != c.wide || narrow != c.narrow {
			t.Errorf("%+v: the steps are %d and %d", c, wide, narrow)
		}
	}
}

// The layer's causal mask is a table of 384 tokens, so it cannot be traced for a capacity of 1,024.
func TestACacheGetsANarrowCapacityIfAWideOneFails(t *testing.T) {
	d, dir := devicetest.Open(t, "cpu"), paddedCases(t, "layer_table_1_32_1")[0]
	p, scope := loadFolder(t, d, dir, Options{}), axle.NewScope()
	defer scope.Close()
	p.weightBytes = 1 << 30
	in := readInputs(t, d, scope, dir, p.graph.inputs)
	places := p.place(in)
	expect.Same(t, places[0].rooms[pastSize], widestStep)
	if _, err := p.replayIn(t.Context(), places[0], in, nil); !errors.Is(err, errCannotPad) {
		t.Errorf("the wide capacity gives %v", err)
	}
	expect.Must(p.replayPadded(t.Context(), in, nil))
}

// GroupQueryAttention is one node, and about a hundred primitives.
func TestAVariantIsChargedForItsPrimitives(t *testing.T) {
	p := loadFolder(t, devicetest.Open(t, "cpu"), paddedCases(t, "layer_grouped_1_")[0], Options{})
	newGeneration(p).step(t, 1, 2, 3)
	v := expect.Must(p.variants.variantFor(t.Context(), new(binding), nil))
	defer v.Release()
	if nodes := len(p.graph.nodes); v.bytes < 5*nodes*lazy.HeapForNode {
		t.Errorf("a trace of %d nodes is charged %d bytes", nodes, v.bytes)
	}
}

func TestAStepOnAnH100AttendsInTwoLaunches(t *testing.T) {
	d, dir := devicetest.Simulate(t, ptx.Target(ptx.HopperAlone, 132)), paddedCases(t, "layer_grouped_1_32_1")[0]
	profile := expect.Must(d.Profile(t.Context(), func() error { return runFolder(t, d, dir, new(outcome)) }))
	var launches []string
	for _, k := range profile.Kernels {
		if strings.HasPrefix(k.Name, "attention") || strings.HasPrefix(k.Name, "window float32[2 64 16]") || strings.HasPrefix(k.Name, "map float32[1 4 1 ") {
			launches = append(launches, slices.Repeat([]string{k.Name}, int(k.Launches))...)
		}
	}
	if len(launches) != 2 {
		t.Errorf("want one launch that turns the key and writes both caches, and one that turns the query and attends; got %q", launches)
	}
}
