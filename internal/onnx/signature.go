package onnx

import (
	"embed"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/axle/axle/internal/ints"
)

// The folder signatures has a file for each domain, which declares all that a node may have. Anything else is refused.
//
//	ReduceSum                                  an op
//		1 data -> reduced                      its inputs and outputs from opset 1 on,
//		13 data axes? -> reduced               and from 13 on: x? is optional, and x... is one or more
//		axes: ints, until 12                   an attribute, and its kind
//		keepdims: int 0 1                      and the values that it may have; 1.. is any from 1 up
//
// An attribute may also be "required", "from" an opset, or "inert": none of its allowed values changes a result,
// so nothing reads it. A name that starts with "-" is in the op's definition, but is not supported.
// Before opset 7, an op is declared only where it means the same as then, and without the attributes that it has since lost.
//
// The files are edited by hand. TestSignaturesAreTheSchemas lists where they depart from onnx's and ONNX Runtime's definitions.
//
//go:embed signatures
var signatureFiles embed.FS

type signature struct {
	forms      []form // by opset, ascending
	attributes map[string]declaration
}

// form is an op's inputs and outputs from one opset on.
type form struct {
	from            int
	inputs, outputs []parameter
}

type parameter struct {
	name                        string
	optional, variadic, refused bool
}

// declaration is what an attribute may be.
type declaration struct {
	kind                     string
	values                   []string // any, if there are none
	from, until              int
	required, inert, refused bool
}

// attributeKinds gives the AttributeProto.AttributeType of each kind. A dtype is a TensorProto.DataType that axle has.
var attributeKinds = map[string]int{"float": 1, "int": 2, "dtype": 2, "string": 3, "tensor": 4, "graph": 5, "floats": 6, "ints": 7, "strings": 8}

// signatures has the same keys as operators.
var signatures = sync.OnceValue(func() map[string]*signature {
	all := make(map[string]*signature)
	for domain := range newestOpsets {
		text, err := signatureFiles.ReadFile("signatures/" + domainName(domain) + ".txt")
		check(err)
		var s *signature
		for line := range strings.Lines(string(text)) {
			words := strings.TrimSpace(line)
			switch {
			case line[0] != '\t':
				s = &signature{attributes: make(map[string]declaration)}
				all[qualified(domain, words)] = s
			case strings.Contains(words, "->"):
				s.forms = append(s.forms, parseForm(words))
			default:
				name, rest, _ := strings.Cut(words, ":")
				s.attributes[strings.TrimPrefix(name, "-")] = parseDeclaration(rest)
			}
		}
	}
	return all
})

func parseForm(line string) (f form) {
	words := strings.Fields(line)
	f.from, _ = strconv.Atoi(words[0])
	list := &f.inputs
	for _, word := range words[1:] {
		if word == "->" {
			list = &f.outputs
			continue
		}
		*list = append(*list, parameter{
			name:     strings.Trim(word, "-?."),
			optional: strings.Contains(word, "?"),
			variadic: strings.HasSuffix(word, "..."),
			refused:  word[0] == '-',
		})
	}
	return f
}

func parseDeclaration(text string) declaration {
	d := declaration{until: math.MaxInt, refused: text == ""}
	for clause := range strings.SplitSeq(text, ",") {
		switch words := strings.Fields(clause); {
		case len(words) == 0:
		case words[0] == "required":
			d.required = true
		case words[0] == "inert":
			d.inert = true
		case words[0] == "from":
			d.from, _ = strconv.Atoi(words[1])
		case words[0] == "until":
			d.until, _ = strconv.Atoi(words[1])
		default:
			d.kind, d.values = words[0], words[1:]
		}
	}
	return d
}

// formAt returns nil for an opset that does not have the op.
func (s *signature) formAt(opset int) *form {
	for i, f := range slices.Backward(s.forms) {
		if f.from <= opset {
			return &s.forms[i]
		}
	}
	return nil
}

// mismatches says how a node, of an opset that has the op, departs from the signature.
func (s *signature) mismatches(n *node) []string {
	f := s.formAt(n.opset)
	all := slices.Concat(portMismatches("input", f.inputs, n.inputs), portMismatches("output", f.outputs, n.outputs))
	for _, name := range slices.Sorted(maps.Keys(n.attributes)) {
		d, known := s.attributes[name]
		if !known || !d.appliesAt(n.opset) || d.refused {
			all = append(all, fmt.Sprintf("attribute %.100q", name))
		} else if wrong := d.mismatch(n.attributes[name]); wrong != "" {
			all = append(all, fmt.Sprintf("attribute %q %s", name, wrong))
		}
	}
	for name, d := range s.attributes {
		if d.required && d.appliesAt(n.opset) && n.attributes[name] == nil {
			all = append(all, fmt.Sprintf("no attribute %q", name))
		}
	}
	return all
}

func portMismatches(side string, declared []parameter, names []string) (all []string) {
	variadic := len(declared) > 0 && declared[len(declared)-1].variadic
	for i := range max(len(declared), len(names)) {
		given := i < len(names) && names[i] != ""
		if i >= len(declared) && !variadic {
			if given {
				return append(all, fmt.Sprintf("%s %d (%.100q), of at most %d", side, i, names[i], len(declared)))
			}
			continue
		}
		p := declared[min(i, len(declared)-1)]
		// An output that nothing uses may have no name.
		absent := i >= len(names) && !p.optional || i < len(names) && !given && side == "input" && (!p.optional || p.variadic)
		switch {
		case given && p.refused:
			all = append(all, fmt.Sprintf("%s %d (%s)", side, i, p.name))
		case absent:
			return append(all, fmt.Sprintf("no %s %d (%s)", side, i, p.name))
		}
	}
	return all
}

func (d declaration) appliesAt(opset int) bool { return d.from <= opset && opset <= d.until }

// mismatch says what is wrong with an attribute, if anything is.
func (d declaration) mismatch(a *attribute) string {
	tensors, graphs := ints.Bit(a.tensor != nil), ints.Bit(a.graph != nil)
	own := map[string]int{"float": len(a.floats), "int": len(a.ints), "dtype": len(a.ints), "string": len(a.texts), "tensor": tensors, "graph": graphs}
	element, isList := strings.CutSuffix(d.kind, "s")
	if count := own[element]; a.kind != 0 && a.kind != attributeKinds[d.kind] || a.foreign || !isList && count != 1 ||
		count != len(a.floats)+len(a.ints)+len(a.texts)+tensors+graphs {
		return "not of type " + d.kind
	}
	for _, v := range a.ints {
		if d.kind == "dtype" && dtypes[v] == 0 && (v != 0 || d.required) {
			return "as " + typeName(v)
		}
		if !d.allows(strconv.Itoa(v)) && !d.allowsFrom(v) {
			return fmt.Sprint("as ", v)
		}
	}
	for _, v := range a.texts {
		if !d.allows(v) && (v != "" || !d.allows(`""`)) {
			return fmt.Sprintf("as %.100q", v)
		}
	}
	return ""
}

func (d declaration) allows(v string) bool { return len(d.values) == 0 || slices.Contains(d.values, v) }

func (d declaration) allowsFrom(v int) bool {
	bound, open := strings.CutSuffix(d.values[0], "..")
	least, _ := strconv.Atoi(bound)
	return open && v >= least
}
