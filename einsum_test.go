package axle_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

func TestEinsumMatchesNestedLoops(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	// Letters have sizes 2, 3, 4, 2, 3, ...; the label 1 is an axis that broadcasts.
	const letters = "ijklm"
	size := func(l rune) int {
		if l == '1' {
			return 1
		}
		return 2 + int(l-'i')%3
	}
	for equation, plain := range map[string]string{
		"ij,jk->ik": "ij,jk->ik", "ij, jk": "ij,jk->ik", "ji": "ji->ij", "ii": "ii->", "ij->": "ij->", ",i": ",i->i", "i,j": "i,j->ij",
		"jiji->ij": "jiji->ij", "iki,k->i": "iki,k->i", "ij,jk,kl->li": "ij,jk,kl->li", "ijm,ij,ik->ik": "ijm,ij,ik->ik",
		"...ab,...bc": "ijkl,jlm->ijkm", "a...b->b...": "ijkl->ljk", "...a,...a->...": "i1k,jk->ij", "ij,jk->ki": "i1,jk->ki",
	} {
		left, result, _ := strings.Cut(plain, "->")
		terms := strings.Split(left, ",")
		shapeOf := func(term string) (shape []int, n int) {
			n = 1
			for _, l := range term {
				shape, n = append(shape, size(l)), n*size(l)
			}
			return shape, n
		}
		var operands []*axle.Tensor
		for i, term := range terms {
			shape, n := shapeOf(term)
			operands = append(operands, axle.Arange(d, axle.Int64, n).Add(i+1).Reshape(shape...))
		}
		shape, n := shapeOf(result)
		want := make([]int64, n)
		_, all := shapeOf(letters)
		for point := range all {
			at, used := make(map[rune]int), true
			for _, l := range letters {
				at[l], point = point%size(l), point/size(l)
				used = used && (at[l] == 0 || strings.ContainsRune(left, l))
			}
			flat := func(term string) (i int) {
				for _, l := range term {
					i = i*size(l) + at[l]
				}
				return i
			}
			product := 1
			for i, term := range terms {
				product *= flat(term) + i + 1
			}
			if used {
				want[flat(result)] += int64(product)
			}
		}
		y := axle.Einsum(equation, operands...)
		if got := devicetest.Read[int64](t, y); !slices.Equal(got, want) || !slices.Equal(y.Shape(), shape) {
			t.Errorf("%s: got %v %v, want %v %v", equation, y.Shape(), got, shape, want)
		}
	}
	x := axle.Full(d, axle.Float32, 1, 2, 3)
	for _, equation := range []string{"", "i", "ijk", "ii", "ij,jk", "ij->k", "ij->ii", "i1", "ij->i->j", "...i...", "ijk...", "ij->.."} {
		devicetest.Refused(t, axle.Einsum(equation, x), axle.ErrShape, "Einsum")
	}
	devicetest.Refused(t, axle.Einsum("ij,jk", x, x), axle.ErrShape, "size 3")
}
