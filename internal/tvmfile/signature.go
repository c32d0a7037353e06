package tvmfile

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"strings"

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

// TVM records no signatures, but the texts of its argument checks spell them out.
var (
	relaxParam  = regexp.MustCompile(`^ErrorContext\(fn=([\w.]+), loc=param\[(\d{1,4})\], param=([^,]+), annotation=([ -~]*)\) `)
	relaxResult = regexp.MustCompile(`^ErrorContext\(fn=([\w.]+), loc=return, annotation=([ -~]*)\) `)
	relaxTensor = regexp.MustCompile(`R\.Tensor\((?:\((.*?)\), )?dtype="(\w+)"`)
	kernelText  = regexp.MustCompile(`^([\w.]+)\((.*)\)$`)
	kernelParam = regexp.MustCompile(`([\w.]+): (?:Tensor\(\[(.*?)\], (\w+)\)|\w+)`)
	kernelCount = regexp.MustCompile(`([\w.]+): num_args should be (\d{1,4})$`)
	wrappedSize = regexp.MustCompile(`^T\.int(?:32|64)\((\d+)\)$`)
)

// Signatures returns those that can be found, by function.
func Signatures(r io.ReaderAt) (map[string]*Signature, error) {
	found := signatures{}
	err := scan(r, func(piece []byte) {
		each(piece, "ErrorContext(fn=", func(at int) { found.relax(piece[at:min(at+longestText, len(piece))]) })
		each(piece, ": Tensor([", func(at int) { found.kernel(cString(piece, at)) })
		each(piece, ": num_args should be ", func(at int) { found.count(cString(piece, at)) })
	})
	return found, err
}

func each(piece []byte, mark string, visit func(at int)) {
	for at := 0; ; at += len(mark) {
		next := bytes.Index(piece[at:], []byte(mark))
		if next < 0 {
			return
		}
		at += next
		visit(at)
	}
}

// cString returns the string around a position, or "" if the piece cuts it.
func cString(piece []byte, at int) string {
	start := bytes.LastIndexFunc(piece[:at], func(r rune) bool { return r < ' ' || r > '~' })
	length := bytes.IndexByte(piece[at:], 0)
	if start < 0 || length < 0 {
		return ""
	}
	return string(piece[start+1 : at+length])
}

type signatures map[string]*Signature

func (s signatures) ofRelax(name []byte) *Signature {
	if old := s[string(name)]; old == nil || !old.Relax {
		s[string(name)] = &Signature{Relax: true}
	}
	return s[string(name)]
}

func (s signatures) relax(text []byte) {
	if m := relaxParam.FindSubmatch(text); m != nil {
		f := s.ofRelax(m[1])
		i, _ := strconv.Atoi(string(m[2]))
		f.Params = append(f.Params, make([]Value, max(i+1-len(f.Params), 0))...)
		if values := relaxValues(string(m[4])); len(values) == 1 && bytes.HasPrefix(m[4], []byte("R.Tensor")) {
			f.Params[i] = values[0]
		}
		f.Params[i].Name = string(m[3])
	} else if m := relaxResult.FindSubmatch(text); m != nil {
		// Anything but tuples of typed tensors would put the places out of step.
		text := string(m[2])
		if values := relaxValues(text); len(values) == strings.Count(text, "R.")-strings.Count(text, "R.Tuple") {
			s.ofRelax(m[1]).Results = values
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

func (s signatures) kernel(text string) {
	m := kernelText.FindStringSubmatch(text)
	if m == nil || s[m[1]] != nil {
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
	s[m[1]] = f
}

// count takes what a classic kernel gives away, which is only how many parameters it has.
func (s signatures) count(text string) {
	if m := kernelCount.FindStringSubmatch(text); m != nil && s[m[1]] == nil {
		n, _ := strconv.Atoi(m[2])
		s[m[1]] = &Signature{Params: make([]Value, n)}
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
				if err != nil {
					n = -1
				}
				shape = append(shape, n)
			}
			start = i + 1
		}
	}
	return shape
}
