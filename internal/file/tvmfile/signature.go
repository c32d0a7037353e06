package tvmfile

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/axle/axle/internal/dtype"
)

// Value describes a parameter or a result.
type Value struct {
	Name  string
	DType dtype.T // zero if unknown
	Shape []int   // nil if unknown; -1 where a size is free
}

// Signature is what is known of a function.
type Signature struct {
	Relax   bool
	Params  []Value
	Results []Value // of a Relax function, and only if they are checked when it runs
}

// relaxMark begins the text of a Relax function's check.
const relaxMark = "ErrorContext(fn="

// TVM records no signatures, but the texts of its argument checks spell them out.
var (
	relaxParam  = regexp.MustCompile(`^([\w.]+), loc=param\[(\d{1,4})\], param=([^,]+), annotation=([ -~]*)\) `)
	relaxResult = regexp.MustCompile(`^([\w.]+), loc=return, annotation=([ -~]*)\) `)
	relaxTensor = regexp.MustCompile(`R\.Tensor\((?:\((.*?)\), )?dtype="(\w+)"`)
	kernelText  = regexp.MustCompile(`^([\w.]+)\((.*)\)$`)
	kernelParam = regexp.MustCompile(`([\w.]+): (?:Tensor\(\[(.*?)\], (\w+)\)|\w+)`)
	kernelCount = regexp.MustCompile(`([\w.]+): num_args should be (\d{1,4})$`)
	wrappedSize = regexp.MustCompile(`^T\.int(?:32|64)\((\d+)\)$`)
)

// mostValues bounds the parameters and results of all functions together, since a few bytes can claim thousands.
const mostValues = 1 << 20

// Signatures returns those that can be found, by function.
func Signatures(r io.ReaderAt) (map[string]*Signature, error) {
	s := &signatures{found: make(map[string]*Signature)}
	err := scan(r, func(piece []byte) {
		s.each(piece, relaxMark, func(text []byte) {
			// These are kept with their lengths, so one may run on into the next.
			for rest := range bytes.SplitSeq(text, []byte(relaxMark)) {
				s.relax(rest)
			}
		})
		s.each(piece, ": Tensor([", s.kernel)
		s.each(piece, ": num_args should be ", s.count)
	})
	if err == nil && s.values > mostValues {
		return nil, fmt.Errorf("the library's functions have over %d parameters, which is the limit", mostValues)
	}
	return s.found, err
}

type signatures struct {
	found  map[string]*Signature
	values int
}

// each visits once every run of printable characters that has the mark, unless the piece cuts it.
func (s *signatures) each(piece []byte, mark string, visit func(text []byte)) {
	for s.values <= mostValues {
		at := bytes.Index(piece, []byte(mark))
		if at < 0 {
			return
		}
		start := bytes.LastIndexFunc(piece[:at], func(r rune) bool { return r < ' ' || r > '~' })
		length := bytes.IndexFunc(piece[at:], func(r rune) bool { return r < ' ' })
		if length < 0 {
			return
		}
		if start >= 0 {
			_, size := utf8.DecodeRune(piece[start:])
			visit(piece[start+size : at+length])
		}
		piece = piece[at+length:]
	}
}

// blank returns n values of which nothing is known, or none once the limit is passed.
func (s *signatures) blank(n int) []Value {
	if s.values += n; s.values > mostValues {
		return nil
	}
	return make([]Value, n)
}

func (s *signatures) ofRelax(name []byte) *Signature {
	if old := s.found[string(name)]; old == nil || !old.Relax {
		s.found[string(name)] = &Signature{Relax: true}
		s.values++
	}
	return s.found[string(name)]
}

func (s *signatures) relax(text []byte) {
	if m := relaxParam.FindSubmatch(text); m != nil {
		f := s.ofRelax(m[1])
		i, _ := strconv.Atoi(string(m[2]))
		if f.Params = append(f.Params, s.blank(max(i+1-len(f.Params), 0))...); i >= len(f.Params) {
			return
		}
		if values := relaxValues(string(m[4])); len(values) == 1 && bytes.HasPrefix(m[4], []byte("R.Tensor")) {
			f.Params[i] = values[0]
		}
		f.Params[i].Name = string(m[3])
	} else if m := relaxResult.FindSubmatch(text); m != nil {
		// Anything but tuples of typed tensors would put the places out of step.
		text := string(m[2])
		if values := relaxValues(text); len(values) == strings.Count(text, "R.")-strings.Count(text, "R.Tuple") {
			s.ofRelax(m[1]).Results = values
			s.values += len(values)
		}
	}
}

func relaxValues(annotation string) (values []Value) {
	for _, m := range relaxTensor.FindAllStringSubmatch(annotation, -1) {
		v := Value{DType: dtype.Named(m[2])}
		if strings.HasPrefix(m[0], "R.Tensor((") {
			v.Shape = sizes(m[1])
		}
		values = append(values, v)
	}
	return values
}

func (s *signatures) kernel(text []byte) {
	m := kernelText.FindStringSubmatch(string(text))
	if m == nil || s.found[m[1]] != nil {
		return
	}
	f := new(Signature)
	for _, p := range kernelParam.FindAllStringSubmatch(m[2], -1) {
		v := Value{Name: p[1]}
		if p[3] != "" {
			v.DType, v.Shape = dtype.Named(p[3]), sizes(p[2])
		}
		f.Params = append(f.Params, v)
	}
	s.found[m[1]] = f
	s.values += 1 + len(f.Params)
}

// count takes what a classic kernel gives away, which is only how many parameters it has.
func (s *signatures) count(text []byte) {
	if m := kernelCount.FindStringSubmatch(string(text)); m != nil && s.found[m[1]] == nil {
		n, _ := strconv.Atoi(m[2])
		s.found[m[1]] = &Signature{Params: s.blank(n)}
		s.values++
	}
}

// sizes reads a list of expressions, of which any that is not a number is free.
func sizes(list string) []int {
	shape, depth, start := []int{}, 0, 0
	for i, c := range list + "," {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && depth == 0:
			if text := strings.TrimSpace(list[min(start, i):i]); text != "" {
				n, err := strconv.Atoi(wrappedSize.ReplaceAllString(text, "$1"))
				if err != nil || n < 0 {
					n = -1
				}
				shape = append(shape, n)
			}
			start = i + 1
		}
	}
	return shape
}
