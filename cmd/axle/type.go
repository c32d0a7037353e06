package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/model"
)

// parseType reads a dtype and a shape, with commas or spaces between the sizes: "float32[24,16]".
func parseType(text string) (model.Spec, error) {
	name, rest, _ := strings.Cut(text, "[")
	sizes, closed := strings.CutSuffix(rest, "]")
	if !closed {
		return model.Spec{}, errors.New("write a dtype and a shape, such as float32[24,16], or float32[] for a scalar")
	}
	spec := model.Spec{DType: axle.DType(dtype.Named(name))}
	if spec.DType == 0 {
		return spec, fmt.Errorf("%q is none of the dtypes %v", name, dtype.All())
	}
	for field := range strings.FieldsFuncSeq(sizes, func(r rune) bool { return r == ',' || r == ' ' }) {
		size, err := strconv.Atoi(field)
		if err != nil || size < 0 {
			return spec, fmt.Errorf("%q is not a size", field)
		}
		spec.Shape = append(spec.Shape, size)
	}
	return spec, nil
}
