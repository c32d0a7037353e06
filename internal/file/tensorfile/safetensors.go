package tensorfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/plaintext"
)

const (
	maxJSONHeader = 100_000_000 // the reference implementation's
	maxJSONEntry  = 64 << 10    // JSON swells when it is decoded, so each part has its own bound
	maxMetadata   = 16 << 20
	metadataKey   = "__metadata__"
)

var safetensorsCodes = map[dtype.T]string{
	dtype.Bool: "BOOL",
	dtype.Int8: "I8", dtype.Int16: "I16", dtype.Int32: "I32", dtype.Int64: "I64",
	dtype.Uint8: "U8", dtype.Uint16: "U16", dtype.Uint32: "U32", dtype.Uint64: "U64",
	dtype.Float16: "F16", dtype.BFloat16: "BF16", dtype.Float32: "F32", dtype.Float64: "F64",
}

// jsonEntry is a tensor's part of the header. Offsets count from the header's end.
type jsonEntry struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

var jsonObjectStart = regexp.MustCompile(`^\s*\{\s*("|\}|$)`)

// isSafetensors looks for a JSON object after a length, since the format has no magic number.
// Text has neither of two bytes, of which any length, even a damaged one, is likely to have one.
func isSafetensors(head []byte) bool {
	return len(head) > 8 && jsonObjectStart.Match(head[8:]) &&
		slices.ContainsFunc(head[:8], func(b byte) bool { return b == 0 || b == 0xff })
}

func scanSafetensors(r io.ReaderAt, size int64) (Contents, error) {
	c := Contents{Format: "safetensors"}
	text, err := readJSONHeader(io.NewSectionReader(r, 0, size))
	if err != nil {
		return c, err
	}
	start := 8 + int64(len(text))
	var spans []span
	err = eachMember(text, func(name string, value json.RawMessage) error {
		if name == metadataKey {
			return decodeBounded(value, maxMetadata, &c.Metadata)
		}
		if len(c.Entries) == maxTensors {
			return errTooMany
		}
		e, s, err := parseJSONEntry(name, value)
		if err != nil {
			return err
		}
		e.open = section(r, start+s.begin, s.end-s.begin)
		spans, c.Entries = append(spans, s), append(c.Entries, e)
		return nil
	})
	if err != nil {
		return c, err
	}
	return c, checkSpans(spans, size-start)
}

func readJSONHeader(r *io.SectionReader) ([]byte, error) {
	var field [8]byte
	if err := readFull(r, field[:]); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(field[:])
	if length > uint64(r.Size()-8) {
		return nil, fmt.Errorf("%w: its header alone claims %d bytes, and there are %d", errTruncated, length, r.Size()-8)
	}
	if length > maxJSONHeader {
		return nil, fmt.Errorf("a header of %d bytes is over the limit of %d", length, maxJSONHeader)
	}
	text := make([]byte, length)
	return text, readFull(r, text)
}

// eachMember visits a JSON object's members. Decoding into a map would hide a repeated name.
func eachMember(text []byte, visit func(name string, value json.RawMessage) error) error {
	// The decoder would replace bad UTF-8 in silence, and stops before anything that follows the object.
	if !utf8.Valid(text) || !json.Valid(text) {
		return fmt.Errorf("the header is malformed: it is not JSON in UTF-8: %.120q", text)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	var value json.RawMessage
	for decoder.More() {
		key, err := decoder.Token()
		if err == nil {
			err = decoder.Decode(&value)
		}
		if err != nil {
			return err
		}
		name, _ := key.(string)
		if err := visit(name, value); err != nil {
			return About(name, err)
		}
	}
	return nil
}

func decodeBounded(value json.RawMessage, limit int, into any) error {
	if len(value) > limit {
		return fmt.Errorf("its %d bytes of header are over the limit of %d", len(value), limit)
	}
	if err := json.Unmarshal(value, into); err != nil {
		return fmt.Errorf("the header is malformed: %.200s", plaintext.Error(err))
	}
	return nil
}

// span is the range of bytes that a tensor claims.
type span struct {
	name       string
	begin, end int64
}

func parseJSONEntry(name string, value json.RawMessage) (e Entry, s span, err error) {
	var entry jsonEntry
	if err := decodeBounded(value, maxJSONEntry, &entry); err != nil {
		return e, s, err
	}
	if entry.Shape == nil || len(entry.Offsets) != 2 || entry.DType == "" {
		return e, s, errors.New("the header is malformed: it needs a shape, a dtype and two data_offsets")
	}
	e.Name, e.Shape, s = name, entry.Shape, span{name, entry.Offsets[0], entry.Offsets[1]}
	for dt, code := range safetensorsCodes {
		if code == entry.DType {
			e.DType = dt
		}
	}
	if err := e.checkShape(); err != nil {
		return e, s, err
	}
	if e.DType == dtype.Invalid {
		if s.begin < 0 || s.end < s.begin || !couldHold(s.end-s.begin, entry.DType, e.Shape) {
			return e, s, fmt.Errorf("the header claims %.40q of shape %v, which cannot be at offsets %d to %d", entry.DType, e.Shape, s.begin, s.end)
		}
		reason := fault.New(fault.ErrUnsupported, "dtype %.40q is unsupported", entry.DType)
		e.Unsupported = &Unsupported{DType: entry.DType, Bytes: s.end - s.begin, Err: reason}
	} else if s.begin < 0 || s.end < s.begin || s.end-s.begin != int64(e.Bytes()) {
		return e, s, fmt.Errorf("the header claims %v, which takes %d bytes, at offsets %d to %d", e.Header, e.Bytes(), s.begin, s.end)
	}
	return e, s, nil
}

// unsupportedBits has the widths of the dtypes that axle lacks, by what comes before any "_", as in F8_E4M3.
var unsupportedBits = map[string]float64{"F4": 4, "F6": 6, "F8": 8, "C64": 64}

// couldHold reports whether a tensor of such a dtype takes that many bytes. One that is not known at all may take any number.
func couldHold(bytes int64, code string, shape []int) bool {
	family, _, _ := strings.Cut(code, "_")
	bits, known := unsupportedBits[family]
	for _, size := range shape {
		bits *= float64(size) // exact for any size that a file can have, and cannot wrap
	}
	return !known || bits == 8*float64(bytes)
}

// checkSpans holds the format's rule that the tensors cover the data exactly once.
func checkSpans(spans []span, size int64) error {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.begin, b.begin), cmp.Compare(a.end, b.end)) })
	var covered int64
	for _, s := range spans {
		switch {
		case s.end > size:
			return About(s.name, fmt.Errorf("%w: the header claims %d bytes of data, and there are %d", errTruncated, s.end, size))
		case s.begin < covered:
			return About(s.name, errors.New("its data overlaps another tensor's"))
		case s.begin > covered:
			return About(s.name, fmt.Errorf("%d bytes before its data belong to no tensor", s.begin-covered))
		}
		covered = s.end
	}
	if covered < size {
		return fmt.Errorf("%d bytes follow the last tensor", size-covered)
	}
	return nil
}

func checkSafetensors(h Header) error {
	switch {
	case h.Name == metadataKey:
		return errors.New("safetensors reserves this name")
	case safetensorsCodes[h.DType] == "":
		return fault.New(fault.ErrUnsupported, "safetensors has no %v; Cast to 8 bits", h.DType)
	}
	return h.checkShape()
}

func writeSafetensors(w io.Writer, tensors []Source) error {
	// The widest come first, after a padded header, so that every element is aligned for readers that map the file.
	slices.SortStableFunc(tensors, func(a, b Source) int { return b.DType.Size() - a.DType.Size() })
	entries := make(map[string]jsonEntry, len(tensors))
	var offset int64
	for _, s := range tensors {
		end := offset + int64(s.Bytes())
		entries[s.Name] = jsonEntry{safetensorsCodes[s.DType], append([]int{}, s.Shape...), []int64{offset, end}}
		offset = end
	}
	text, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte{' '}, -len(text)&7)...)
	if len(text) > maxJSONHeader {
		return fmt.Errorf("a header of %d bytes is over the limit of %d", len(text), maxJSONHeader)
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	for _, s := range tensors {
		if err := s.writeData(w); err != nil {
			return err
		}
	}
	return nil
}
