package axle_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// FuzzOpen demands that a spec is refused in plain text, or opens a device of the kind that it names.
func FuzzOpen(f *testing.F) {
	for _, spec := range []string{"", "cpu", "cpu:portable", "cpu:0", "vulkan:65535", "vulkan:-1", "xla:", "xla:../*:1", "xla:tpu:0:0", "xla:\x1b[2J\u202e"} {
		f.Add(spec)
	}
	f.Setenv("AXLE_CACHE", "off")
	f.Fuzz(func(t *testing.T, spec string) {
		d, err := axle.Open(spec)
		expect.PlainText(t, err)
		if err != nil {
			if !errors.Is(err, axle.ErrUnavailable) {
				t.Errorf("%v is not ErrUnavailable", err)
			}
			return
		}
		defer d.Close()
		if kind, _, _ := strings.Cut(d.Info().Spec, ":"); spec != "auto" && !strings.HasPrefix(spec, kind) {
			t.Errorf("opened %s", d.Info().Spec)
		}
	})
}

// FuzzEinsum gives each term an operand that suits it, and checks what it can against nested loops.
func FuzzEinsum(f *testing.F) {
	for _, equation := range []string{"ij,jk->ik", "ii", "aBa, B->", ",i", "ij,jk,kl->li", "...a,a...->...", "a...b->ba", "i->ii", "i.j", "\x1b->\u202e"} {
		f.Add(equation)
	}
	d := devicetest.Open(f, "cpu:portable")
	f.Fuzz(func(t *testing.T, equation string) {
		// An ellipsis is given two axes, here labelled < and =, which sort before the letters.
		plain := strings.NewReplacer("...", "<=", "<", "?", "=", "?").Replace(strings.ReplaceAll(equation, " ", ""))
		left, result, explicit := strings.Cut(plain, "->")
		if len(left) > 16 {
			return
		}
		labels := slices.Compact(slices.Sorted(slices.Values([]byte(strings.ReplaceAll(left, ",", "")))))
		if !strings.Contains(left, "<") {
			result = strings.ReplaceAll(result, "<=", "")
		}
		for _, l := range labels {
			if !explicit && (l < 'A' || strings.Count(left, string(l)) == 1) {
				result += string(l)
			}
		}
		shapeOf := func(term string) (shape []int, n int) {
			n = 1
			for _, l := range []byte(term) {
				shape, n = append(shape, 1+int(l)%3), n*(1+int(l)%3)
			}
			return shape, n
		}
		_, points := shapeOf(string(labels))
		scope := axle.NewScope()
		defer scope.Close()
		var operands []*axle.Tensor
		for term := range strings.SplitSeq(left, ",") {
			shape, n := shapeOf(term)
			if points = max(points, n); points > 1<<12 {
				return
			}
			operands = append(operands, scope.Track(axle.Arange(d, axle.Int64, n)).Add(len(operands)+1).Reshape(shape...))
		}
		got := axle.Einsum(equation, operands...)
		if err := got.Err(); err != nil {
			expect.PlainText(t, err)
			if !errors.Is(err, axle.ErrShape) {
				t.Errorf("%v is not ErrShape", err)
			}
			return
		}
		shape, n := shapeOf(result)
		_, points = shapeOf(string(labels))
		want := make([]int64, n)
		for point := range points {
			var at [256]int
			for _, l := range labels {
				at[l], point = point%(1+int(l)%3), point/(1+int(l)%3)
			}
			flat := func(term string) (i int) {
				for _, l := range []byte(term) {
					i = i*(1+int(l)%3) + at[l]
				}
				return i
			}
			product := int64(1)
			for i, term := range strings.Split(left, ",") {
				product *= int64(flat(term) + i + 1)
			}
			want[flat(result)] += product
		}
		if values := devicetest.Read[int64](t, got); !slices.Equal(got.Shape(), shape) || !slices.Equal(values, want) {
			t.Errorf("got %v of shape %v, want %v of shape %v", values, got.Shape(), want, shape)
		}
	})
}
