package onnx

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// servedCases runs one program for each model on all its cases, and counts those with no size under 2, and those of
// them that a padded trace served.
func servedCases(t *testing.T, d *axle.Device, dirs []string) (large, served int) {
	models := make(map[string][]string)
	for _, dir := range dirs {
		name := dir[:strings.LastIndex(dir, "_")]
		models[name] = append(models[name], dir)
	}
	for _, cases := range models {
		f := expect.Must(Open(t.Context(), filepath.Join(cases[0], "model.onnx"), 0))
		p, scope := expect.Must(f.Load(t.Context(), d, Options{})), axle.NewScope()
		for _, dir := range cases {
			in := readInputs(t, d, scope, dir, f.Inputs)
			out, err := p.Run(t.Context(), in)
			if err == nil {
				err = compareOutputs(t, f, dir, out)
			}
			if err != nil {
				t.Errorf("%s: %v", dir, err)
			}
			if slices.Min(in[0].Shape()[1:]) < 2 {
				continue
			}
			large++
			if out, err := p.replayPadded(t.Context(), in, nil); err == nil {
				served++
				axle.Close(out...)
			} else {
				t.Logf("%s: %v", filepath.Base(dir), err)
			}
		}
		scope.Close()
		p.Close()
		f.Close()
	}
	expect.Same(t, devicetest.BuffersLive(t, d), 0)
	return large, served
}

func TestRandomModelsWithFreeSizesMatchONNXRuntime(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, family := range []string{"free_", "image_"} {
		if large, served := servedCases(t, d, paddedCases(t, family)); large < 100 || served < large*3/4 {
			t.Errorf("%s: padded traces served %d of %d cases", family, served, large)
		}
	}
}

// The model's slice is narrower at one length, which is none of the samples.
func TestASizeThatFailsAGuardGetsItsOwnTrace(t *testing.T) {
	large, served := servedCases(t, devicetest.Open(t, "cpu"), paddedCases(t, "guarded_"))
	expect.Same(t, large, 16)
	expect.Same(t, served, 15)
}

func TestAwkwardModelsArePaddedAndMatchONNXRuntime(t *testing.T) {
	large, served := servedCases(t, devicetest.Open(t, "cpu"), paddedCases(t, "awkward_"))
	expect.Same(t, large, 21)
	expect.Same(t, served, large)
}

// poisoned pads an axis with NaNs, or with integers that no table has room for.
func poisoned(t *testing.T, x *axle.Tensor, axis, room int) *axle.Tensor {
	shape, fill := x.Shape(), byte(0x7f)
	shape[axis] = room - shape[axis]
	if x.DType().IsFloat() {
		fill = 0xff
	} else if x.DType() == axle.Bool {
		fill = 1
	}
	tail := axle.FromBytes(x.Device(), x.DType(), bytes.Repeat([]byte{fill}, sizeOf(shape)*x.DType().Bits()/8), shape...)
	defer tail.Close()
	expect.OK(t, tail.Err())
	return axle.Concat(axis, x, tail)
}

// runPoisoned frees the size of an axis of the first input, and of each other's that has that size at the same place from
// either end. It reports whether the rules allowed that.
func runPoisoned(t *testing.T, f *File, p *Program, dir string, axis int) bool {
	scope := axle.NewScope()
	defer scope.Close()
	in := readInputs(t, p.device, scope, dir, f.Inputs)
	if out, err := p.Run(t.Context(), in); err == nil { // which finds the selectors
		axle.Close(out...)
	}
	selectors := *p.selectors.Load()
	known := expect.Must(p.readSelectors(t.Context(), in, selectors))
	size, fromEnd := in[0].Dim(axis), axis-in[0].Rank()
	at := placement{bucket: new(bucket), sizes: []int{size}}
	at.add(span{size, size + 3}, size+3)
	for i, x := range in {
		for _, own := range []int{axis, x.Rank() + fromEnd} {
			if 0 <= own && own < x.Rank() && x.Dim(own) == size && x.DType().Bits() >= 8 && !slices.Contains(selectors, i) {
				at.pad(i, own, 0, garbage)
				in[i] = poisoned(t, x, own, size+3)
				break
			}
		}
	}
	out, err := p.replayIn(t.Context(), at, in, known)
	if errors.Is(err, errCannotPad) || len(at.axes) == 0 {
		return false
	}
	if err == nil {
		err = compareOutputs(t, f, dir, out)
	}
	if err != nil {
		t.Errorf("%s with axis %d padded: %v", dir, axis, err)
	}
	return true
}

// TestPaddingNeverReachesAResult runs the other tests' models with garbage after one axis. With -all it tries every axis of each.
func TestPaddingNeverReachesAResult(t *testing.T) {
	const triesOfAnOp = 6
	d, pick := devicetest.Open(t, "cpu"), rand.New(rand.NewPCG(1, 2))
	dirs := slices.Concat(sweeps(t), nodeTests(t), generated(t, "cases.py"), paddedCases(t, "layer_optimised_1_0"))
	pick.Shuffle(len(dirs), func(i, j int) { dirs[i], dirs[j] = dirs[j], dirs[i] })
	passed := make(map[string]int)
	wanted := func(op string) bool { return paddingRules[op] != nil && (*every || passed[op] < triesOfAnOp) }
	for _, dir := range dirs {
		f, err := Open(t.Context(), filepath.Join(dir, "model.onnx"), 0)
		if err != nil {
			continue
		}
		ops := slices.Collect(maps.Keys(f.Ops))
		plain := len(f.Inputs) > 0 && !slices.ContainsFunc(f.Inputs, func(p Port) bool { return p.DType() == 0 })
		if plain && slices.ContainsFunc(ops, wanted) && f.Ops["Bernoulli"] == 0 {
			if p, err := f.Load(t.Context(), d, Options{}); err == nil {
				for _, axis := range pick.Perm(len(f.Inputs[0].Shape)) {
					if f.Inputs[0].Shape[axis] != 0 && runPoisoned(t, f, p, dir, axis) {
						for _, op := range ops {
							passed[op]++
						}
					}
				}
				p.Close()
			}
		}
		f.Close()
	}
	for op := range paddingRules {
		if passed[op] == 0 {
			t.Errorf("no case has tested the rule of %s", op)
		}
	}
}
