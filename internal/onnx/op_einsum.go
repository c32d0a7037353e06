package onnx

import (
	"regexp"
	"strings"

	"github.com/axle/axle"
)

const einsumTerm = `[a-zA-Z]*(\.\.\.)?[a-zA-Z]*`

var einsumEquation = regexp.MustCompile(`^` + einsumTerm + `(,` + einsumTerm + `)*(->` + einsumTerm + `)?$`)

func init() {
	register("Einsum", func(c *call) *tensor {
		// Of three operands, the last scales the product of the others.
		return axle.Einsum(c.textAttr("equation", ""), c.factors(c.all(), len(c.args) > 2)...)
	})
	checkAtLoad(func(c *call) {
		equation := strings.ReplaceAll(c.textAttr("equation", ""), " ", "")
		c.require(einsumEquation.MatchString(equation) && strings.Count(equation, ",") == len(c.args)-1,
			"the equation %.100q is not one for %d inputs", equation, len(c.args))
	}, "Einsum")
}
