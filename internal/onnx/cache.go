package onnx

import (
	"slices"
	"strings"
)

// A decoder takes a key-value cache and returns a longer one, so each step has new shapes. This file finds the inputs
// that grow so. A wrong guess costs only time, since padded.go proves what it makes of them.

// growth says which of a model's inputs get longer from step to step.
type growth struct {
	caches  []Cache
	isCache map[int]bool // by input
	mask    int          // the input that has a flag for each old and new token, or -1
	tokens  int          // the input whose second axis counts the new tokens, or -1
}

func findGrowth(g *graph) growth {
	found, appended := growth{isCache: make(map[int]bool), mask: -1, tokens: -1}, findAppends(g)
	outputs := make(map[string]int)
	for i, p := range g.outputs {
		outputs[p.Name] = i
	}
	for i, p := range g.inputs {
		c, isCache := appended[p.Name]
		if !isCache {
			c, isCache = cacheByName(p, outputs)
		}
		if c.Input = i; c.Axis < 0 {
			c.Axis += len(p.Shape)
		}
		switch {
		case p.DType().Bits() < 8:
		case isCache && 0 <= c.Axis && c.Axis < len(p.Shape) && p.Shape[c.Axis] < 0:
			found.caches, found.isCache[i] = append(found.caches, c), true
		case len(p.Shape) < 2:
		case IsMask(p.Name) && p.Shape[len(p.Shape)-1] < 0:
			found.mask = i
		case strings.HasSuffix(p.Name, "input_ids"), strings.HasSuffix(p.Name, "inputs_embeds"):
			found.tokens = i
		}
	}
	return found
}

// IsMask reports whether an input is named as the one that has a flag for each old and new token.
func IsMask(name string) bool { return name == "attention_mask" || name == "decoder_attention_mask" }

// PresentName returns what exporters call the output that goes with an input, or "" if that is not named as a cache.
func PresentName(input string) string {
	for _, prefix := range []string{"past_key_values", "past"} {
		if rest, ok := strings.CutPrefix(input, prefix); ok {
			return "present" + rest
		}
	}
	return ""
}

// cacheByName takes a cache to grow along its last free axis. That of an encoder's keys and values does not grow.
func cacheByName(p Port, outputs map[string]int) (c Cache, ok bool) {
	c.Output, ok = outputs[PresentName(p.Name)]
	for axis, size := range p.Shape {
		if size < 0 {
			c.Axis = axis
		}
	}
	return c, ok && c.Axis > 0 && !strings.Contains(p.Name, "encoder") && !strings.Contains(p.Name, "cross")
}

// findAppends returns the output and the axis for each name that g, or a branch of it, appends to and returns.
func findAppends(g *graph) map[string]Cache {
	found, returned := make(map[string]Cache), make(map[string]int)
	for i, p := range g.outputs {
		returned[p.Name] = i
	}
	note := func(input string, n *node, output, axis int) {
		if output < len(n.outputs) {
			if at, ok := returned[n.outputs[output]]; ok {
				found[input] = Cache{Output: at, Axis: axis}
			}
		}
	}
	for _, n := range slices.Backward(g.nodes) {
		switch {
		case n.is("If"):
			for _, branch := range []string{"else_branch", "then_branch"} {
				if a := n.attributes[branch]; a != nil && a.graph != nil {
					for input, c := range findAppends(a.graph) {
						note(input, n, c.Output, c.Axis)
					}
				}
			}
		case n.is("Identity") && len(n.inputs) == 1 && len(n.outputs) == 1:
			if at, ok := returned[n.outputs[0]]; ok {
				returned[n.inputs[0]] = at
			}
		case n.is("Concat") && len(n.inputs) == 2:
			if axis := n.attributes["axis"]; axis != nil && len(axis.ints) == 1 {
				note(n.inputs[0], n, 0, axis.ints[0])
			}
		case n.is(microsoft+"GroupQueryAttention") && len(n.inputs) > gqaPastValue:
			note(n.inputs[gqaPastKey], n, 1, 2)
			note(n.inputs[gqaPastValue], n, 2, 2)
		}
	}
	return found
}

// measure returns the given caches that will be longer in the next step, their length, and the number of new tokens.
// The length is zero for a prompt, and for a model that has no cache.
func (g *growth) measure(in []*tensor) (growing []Cache, past, fresh int) {
	if len(g.caches) == 0 {
		return nil, 0, 0
	}
	past, fresh = in[g.caches[0].Input].Dim(g.caches[0].Axis), 1
	if g.tokens >= 0 {
		fresh = max(in[g.tokens].Dim(1), 1)
	}
	if g.mask >= 0 {
		if total := in[g.mask].Dim(-1); total <= past { // the caller has made the cache at its full length
			past = total - fresh
		} else {
			fresh = total - past
		}
	}
	if past <= 0 {
		return nil, 0, 0
	}
	for _, c := range g.caches {
		if in[c.Input].Dim(c.Axis) == past { // one with a sliding window stops growing
			growing = append(growing, c)
		}
	}
	return growing, past, fresh
}
