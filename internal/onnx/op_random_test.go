package onnx_test

import (
	"slices"
	"testing"

	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/model"
)

func TestRandomNumbersDifferBetweenRunsAndFollowTheSeed(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	data := modelOf(input("x"), step("RandomNormalLike", "x", "y", number("seed", 1), number("mean", 10), number("scale", 2)), output("y"))
	draw := func(m *model.Model) []float32 {
		y, err := apply(t.Context(), d, m, make([]float32, 10000)...)
		if err != nil {
			t.Fatal(err)
		}
		return y
	}
	m := load(t, d, data)
	first := draw(m)
	if slices.Equal(first, draw(m)) || !slices.Equal(first, draw(load(t, d, data))) {
		t.Error("a second run must differ, and a second load must not")
	}
	var mean, variance float32
	for _, y := range first {
		mean, variance = mean+y/10000, variance+(y-10)*(y-10)/10000
	}
	if mean < 9.9 || mean > 10.1 || variance < 3.7 || variance > 4.3 {
		t.Errorf("mean %v, variance %v", mean, variance)
	}
}

func TestUniformAndBernoulliDraws(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, c := range []struct {
		node            proto
		low, high, mean float32
	}{
		{step("RandomUniformLike", "x", "y", number("seed", 1), number("low", 2), number("high", 3)), 2, 3, 2.5},
		{step("Bernoulli", "x", "y", number("seed", 1)), 0, 1, 0.25},
	} {
		y, err := apply(t.Context(), d, load(t, d, modelOf(input("x"), c.node, output("y"))), slices.Repeat([]float32{0.25}, 10000)...)
		expect.OK(t, err)
		var mean float32
		for _, v := range y {
			mean += v / 10000
		}
		if low, high := slices.Min(y), slices.Max(y); low < c.low || high > c.high || high-low < 0.99 || mean < c.mean-0.02 || mean > c.mean+0.02 {
			t.Errorf("from %v to %v, with mean %v; want %v", low, high, mean, c.mean)
		}
	}
}
