package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/plaintext"
	"github.com/axle/axle/internal/ops/composite"
)

// arrange puts inputs in the order of specs and then of optional, or names every one that is wrong.
func arrange(specs, optional []Spec, named map[string]*axle.Tensor) ([]*axle.Tensor, error) {
	var problems []error
	in := make([]*axle.Tensor, len(specs))
	found := 0
	for i, s := range specs {
		t, ok := named[s.Name]
		if !ok {
			problems = append(problems, fmt.Errorf("input %q is missing; the model wants %v", s.Name, s))
			continue
		}
		if err := s.check(t); err != nil {
			problems = append(problems, err)
		}
		in[i], found = t, found+1
	}
	for _, s := range optional {
		if found == len(named) {
			break
		}
		t, ok := named[s.Name]
		if in = append(in, t); ok {
			problems, found = append(problems, s.check(t)), found+1
		}
	}
	if found < len(named) {
		var wanted []string
		for _, s := range slices.Concat(specs, optional) {
			wanted = append(wanted, s.Name)
		}
		takes := listOrNone(wanted)
		slices.Sort(wanted)
		for _, name := range slices.Sorted(maps.Keys(named)) {
			if _, known := slices.BinarySearch(wanted, name); !known {
				problems = append(problems, fmt.Errorf("the model has no input %q; it takes %.1000s", name, takes))
			}
		}
	}
	return in, errors.Join(problems...)
}

func listOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = plaintext.Name(name)
	}
	return strings.Join(shown, ", ")
}

func (s Spec) check(t *axle.Tensor) error {
	if t == nil {
		return fmt.Errorf("input %q is nil; the model wants %v", s.Name, s)
	}
	if err := composite.Unusable(t); err != nil {
		return fmt.Errorf("input %q: %w", s.Name, err)
	}
	var kinds []error
	if dt := t.DType(); s.DType != 0 && dt != s.DType && (s.Quantization == nil || !dt.IsFloat()) {
		kinds = append(kinds, axle.ErrDType)
	}
	if s.Shape != nil && !slices.EqualFunc(s.Shape, t.Shape(), func(want, got int) bool { return want < 0 || want == got }) {
		kinds = append(kinds, axle.ErrShape)
	}
	if kinds == nil {
		return nil
	}
	return fault.New(errors.Join(kinds...), "input %q is %v%v; the model wants %v", s.Name, t.DType(), t.Shape(), s)
}
