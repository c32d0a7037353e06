package tensorfile

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/expect"
)

func npy(header, data string) string {
	return npyMagic + "\x01\x00" + string(binary.LittleEndian.AppendUint16(nil, uint16(len(header)))) + header + data
}

func npyOf(descr, shape, data string) string {
	return npy(fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }\n", descr, shape), data)
}

func safetensors(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

// member is a file in an archive, and a way to make the archive lie about it.
type member struct {
	name, content string
	deflate       bool
	edit          func(*zip.FileHeader)
}

func archive(t testing.TB, members ...member) string {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for _, m := range members {
		h := &zip.FileHeader{Name: m.name, CRC32: crc32.ChecksumIEEE([]byte(m.content)), UncompressedSize64: uint64(len(m.content))}
		stored := []byte(m.content)
		if m.deflate {
			var packed bytes.Buffer
			deflater, _ := flate.NewWriter(&packed, flate.BestCompression)
			if _, err := deflater.Write(stored); err != nil || deflater.Close() != nil {
				t.Fatal("cannot deflate", err)
			}
			stored, h.Method = packed.Bytes(), zip.Deflate
		}
		h.CompressedSize64 = uint64(len(stored))
		if m.edit != nil {
			m.edit(h)
		}
		raw, err := w.CreateRaw(h)
		if err == nil {
			_, err = raw.Write(stored)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func readAll(file string) ([]Source, error) {
	c, err := Scan(strings.NewReader(file), int64(len(file)), nil)
	var all []Source
	for _, e := range c.Entries {
		data, err := e.Read(nil)
		if err != nil {
			return nil, err
		}
		all = append(all, Source{e.Header, strings.NewReader(string(data))})
	}
	return all, err
}

func source(name string, dt dtype.T, data string, shape ...int) Source {
	return Source{Header{name, dt, append([]int{}, shape...)}, strings.NewReader(data)}
}

func write(t testing.TB, extension string, tensors ...Source) string {
	var file strings.Builder
	writer, err := Writer(extension, tensors)
	if err == nil {
		err = writer(&file)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.String()
}

type goodFile struct {
	file string
	want Source
}

// goodFiles are spelled as writers other than today's NumPy and safetensors spell them.
func goodFiles(t testing.TB) map[string]goodFile {
	pair, named := source("", dtype.Int16, "abcd", 2), source("w", dtype.Int16, "abcd", 2)
	plain := npyOf("<i2", "(2,)", "abcd")
	zeros := strings.Repeat("\x00", 9<<20)
	return map[string]goodFile{
		"Python 2 longs":   {npyOf("<i2", "(1L, 2L)", "abcd"), source("", dtype.Int16, "abcd", 1, 2)},
		"another spelling": {npy(`{"shape":( 2 , ),"fortran_order":False,"descr":"=i2"}`, "abcd"), pair},
		"big-endian":       {npyOf(">i2", "(2,)", "badc"), pair},
		"no extension":     {archive(t, member{name: "w", content: plain}), named},
		"zipped on a Mac": {archive(t, member{name: "d/"}, member{name: "__MACOSX/._w.npy", content: "x"},
			member{name: ".DS_Store", content: "x"}, member{name: "w.npy", content: plain, deflate: true}), named},
		"a path for a name": {archive(t, member{name: "../w.npy", content: plain}), source("../w", dtype.Int16, "abcd", 2)},
		"highly compressed": {archive(t, member{name: "w.npy", content: npyOf("|u1", "(9437184,)", zeros), deflate: true}),
			source("w", dtype.Uint8, zeros, len(zeros))},
		"spaced JSON": {safetensors(` { "__metadata__": null, "w": {"data_offsets": [0, 4], "shape": [2], "dtype": "I16"}}  `, "abcd"), named},
	}
}

func TestOtherWritersSpellings(t *testing.T) {
	for name, c := range goodFiles(t) {
		got, err := readAll(c.file)
		if err != nil || !reflect.DeepEqual(got, []Source{c.want}) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
	}
}

type badFile struct {
	file, says string
	kind       error
}

func badFiles(t testing.TB) map[string]badFile {
	plain := npyOf("<i2", "(2,)", "abcd")
	entry := func(name, shape, offsets string) string {
		return fmt.Sprintf(`%q:{"dtype":"I16","shape":%s,"data_offsets":%s}`, name, shape, offsets)
	}
	object := func(data string, entries ...string) string {
		return safetensors("{"+strings.Join(entries, ",")+"}", data)
	}
	edited := func(content string, deflate bool, edit func(*zip.FileHeader)) string {
		return archive(t, member{"w.npy", content, deflate, edit})
	}
	// Noise does not compress, so its stored size could hold the 128 MB that the headers claim.
	var noise []byte
	for i := range 1 << 15 {
		noise = binary.LittleEndian.AppendUint32(noise, crc32.ChecksumIEEE(fmt.Append(nil, i)))
	}
	hollow := npyOf("|u1", "(128000000,)", "")
	overlapping := func(h *zip.FileHeader) { h.CompressedSize64 = 300 }

	return map[string]badFile{
		"empty":   {"", "empty", ErrFormat},
		"text":    {`{"rows": {"a": 1}}`, "not a .npy", ErrFormat},
		"LFS":     {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull", ErrFormat},
		"gzip":    {"\x1f\x8b\x08\x00", "gzip", ErrFormat},
		"pickle":  {"\x80\x04\x95\x10\x00\x00\x00\x00\x00\x00\x00]", "pickle", ErrFormat},
		"PyTorch": {archive(t, member{name: "model/data.pkl", content: "x"}), "PyTorch", ErrFormat},

		"npy terabytes":        {npyOf("<f4", "(1000000, 1000000)", "abcd"), "takes 4000000000000 bytes, and there are 4", nil},
		"npy overflow":         {npyOf("<f4", "(4294967296, 4294967296)", ""), "overflows", fault.ErrShape},
		"npy empty overflow":   {npyOf("<f4", "(0, 4294967296, 4294967296)", ""), "overflows", fault.ErrShape},
		"npy long number":      {npyOf("<f4", "(99999999999999999999,)", ""), "overflows", fault.ErrShape},
		"npy negative":         {npyOf("<i2", "(-1, -2)", "abcd"), "negative", fault.ErrShape},
		"npy rank":             {npyOf("<i2", "("+strings.Repeat("1,", 65)+")", "ab"), "rank 65", fault.ErrShape},
		"npy long header":      {npyMagic + "\x02\x00\xff\xff\xff\xff{", "claims 4294967307 bytes", nil},
		"npy padded header":    {npyMagic + "\x02\x00\x00\x00\x20\x00" + strings.Repeat(" ", 2<<20), "over the limit", nil},
		"npy version":          {npyMagic + "\x04\x00\x00\x00", "version 4.0", fault.ErrUnsupported},
		"npy appended":         {plain + plain, "bytes follow", nil},
		"npy object":           {npyOf("|O", "(1,)", "pickle"), "object array", fault.ErrUnsupported},
		"npy strange dtype":    {npyOf("\x1b[2J", "()", ""), `"\x1b[2J" is unknown`, fault.ErrUnsupported},
		"npy structured":       {npy(`{'descr': [('a]\'', '<i2'), ("b", [('c', '<i2')])], 'fortran_order': False, 'shape': (1,)}`, "abcd"), "structured array", fault.ErrUnsupported},
		"npy open list":        {npy("{'descr': [('a', '<i2'), 'fortran_order': False, 'shape': (1,)}", "ab"), "malformed", nil},
		"npy complex negative": {npyOf("<c8", "(-1,)", ""), "negative", fault.ErrShape},
		"npy missing key":      {npy("{'descr': '<i2', 'shape': (2,)}", "abcd"), "malformed", nil},
		"npy repeated key":     {npy("{'descr': '<i2', 'descr': '<u2', 'fortran_order': False, 'shape': (2,)}", "abcd"), "malformed", nil},
		"npy fraction":         {npyOf("<i2", "(2.0,)", "abcd"), "malformed", nil},

		"npz stranger":  {archive(t, member{name: "notes.txt", content: "some plain text"}), `"notes.txt": it does not begin like`, nil},
		"npz repeated":  {archive(t, member{name: "w.npy", content: plain}, member{name: "w", content: plain}), `two tensors are named "w"`, nil},
		"npz checksum":  {edited(plain, false, func(h *zip.FileHeader) { h.CRC32++ }), "checksum", zip.ErrChecksum},
		"npz encrypted": {edited(plain, false, func(h *zip.FileHeader) { h.Flags |= 1 }), "encrypted", nil},
		"npz bzip2":     {edited(plain, false, func(h *zip.FileHeader) { h.Method = 12 }), "not deflate", nil},
		"npz terabytes": {edited(plain, true, func(h *zip.FileHeader) { h.UncompressedSize64 = 1 << 42 }), "cannot hold", nil},
		"npz stored terabytes": {edited(plain, false, func(h *zip.FileHeader) { h.CompressedSize64, h.UncompressedSize64 = 1<<42, 1<<42 }),
			"claim more than", nil},
		"npz hollow": {edited(hollow+string(noise), true, func(h *zip.FileHeader) { h.UncompressedSize64 = uint64(len(hollow)) + 128e6 }),
			"truncated", nil},
		"npz hidden tail": {edited(plain+strings.Repeat("\x00", 1<<20), true, func(h *zip.FileHeader) { h.UncompressedSize64 = uint64(len(plain)) }),
			"not a valid zip", zip.ErrFormat},
		"npz overlap": {archive(t, member{"a.npy", plain, true, overlapping}, member{"b.npy", plain, true, overlapping}), "overlap", nil},

		"safetensors long header":    {"\x00\x00\x00\x00\x00\x04\x00\x00{}", "claims 4398046511104 bytes", nil},
		"safetensors terabytes":      {object("ab", entry("w", "[1000000,1000000]", "[0,2000000000000]")), "claims 2000000000000 bytes", nil},
		"safetensors wrong span":     {object("ab", entry("w", "[2]", "[0,2]")), "takes 4 bytes, at offsets 0 to 2", nil},
		"safetensors before start":   {object("ab", entry("w", "[2]", "[-2,2]")), "offsets -2 to 2", nil},
		"safetensors overflow":       {object("", entry("w", "[4294967296,4294967296]", "[0,0]")), "overflows", fault.ErrShape},
		"safetensors overlap":        {object("ab", entry("a", "[1]", "[0,2]"), entry("b", "[1]", "[0,2]")), "overlaps", nil},
		"safetensors hole":           {object("abcd", entry("w", "[1]", "[2,4]")), "belong to no tensor", nil},
		"safetensors tail":           {object("abcd", entry("w", "[1]", "[0,2]")), "2 bytes follow", nil},
		"safetensors repeated":       {object("abcd", entry("w", "[1]", "[0,2]"), entry("w", "[1]", "[2,4]")), "two tensors", nil},
		"safetensors no shape":       {object("ab", entry("w", "null", "[0,2]")), "needs a shape", nil},
		"safetensors long shape":     {object("ab", entry("w", "["+strings.Repeat("1,", 1<<16)+"1]", "[0,2]")), "over the limit", nil},
		"safetensors float8":         {object("a", `"w":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}`), `"w": dtype "F8_E4M3"`, fault.ErrUnsupported},
		"safetensors float8 span":    {object("ab", `"w":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[0,2]}`), "cannot be at offsets 0 to 2", nil},
		"safetensors new dtype":      {object("ab", `"w":{"dtype":"Q3","shape":[1],"data_offsets":[2,0]}`), "cannot be at offsets 2 to 0", nil},
		"safetensors no dtype":       {object("ab", `"w":{"shape":[1],"data_offsets":[0,2]}`), "a dtype", nil},
		"safetensors index alone":    {`{"metadata": {"total_size": 2}, "weight_map": {"w": "a.safetensors"}}`, "by its path", nil},
		"safetensors index cut":      {`{"weight_map": {"w": "a.safet`, "truncated or malformed", nil},
		"safetensors index list":     {`{"weight_map": ["a"]}`, "not an object", nil},
		"safetensors index number":   {`{"weight_map": {"w": 1}}`, "not the name of a shard", nil},
		"safetensors index repeated": {`{"weight_map": {"w": "a", "w": "b"}}`, `"w": the index lists it twice`, nil},
		"safetensors metadata":       {object("", `"__metadata__":{"step":1}`), "malformed", nil},
		"safetensors nesting":        {object("", `"w":`+strings.Repeat("[", 1<<20)), "malformed", nil},
		"safetensors not UTF-8":      {object("", "\"\xff\":{}"), "UTF-8", nil},
	}
}

func TestBadFilesAreNamedCheaply(t *testing.T) {
	for name, c := range badFiles(t) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readAll(c.file)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.says) || c.kind != nil && !errors.Is(err, c.kind) {
			t.Errorf("%s: got %v; want %q of kind %v", name, err, c.says, c.kind)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 {
			t.Errorf("%s: allocated %d bytes for a file of %d", name, used, len(c.file))
		}
	}
}

func TestEveryTruncationIsReported(t *testing.T) {
	for _, extension := range []string{".npy", ".npz", ".safetensors"} {
		file := write(t, extension, source("w", dtype.Int16, "abcdef", 3))
		for n := 1; n < len(file); n++ {
			if _, err := readAll(file[:n]); err == nil || !strings.Contains(err.Error(), "truncated") {
				t.Errorf("%s cut to %d of %d bytes: got %v", extension, n, len(file), err)
			}
		}
	}
}

func TestWriterRefusals(t *testing.T) {
	one := func(name string, dt dtype.T) []Source { return []Source{source(name, dt, "ab", 1)} }
	for _, c := range []struct {
		extension string
		tensors   []Source
		says      string
	}{
		{".pt", one("w", dtype.Int16), "must end in"},
		{".npy", nil, "one tensor, not 0"},
		{".npy", one("", dtype.BFloat16), "no bfloat16"},
		{".npz", one("w", dtype.Int4), "no int4"},
		{".npz", one("a/../../w", dtype.Int16), "unzipped anywhere"},
		{".npz", one(`..\w`, dtype.Int16), "unzipped anywhere"},
		{".npz", one("a\x00b", dtype.Int16), "cannot keep"},
		{".npz", one("__MACOSX/w", dtype.Int16), "cannot keep"},
		{".safetensors", one("w", dtype.Uint2), "no uint2"},
		{".safetensors", one(metadataKey, dtype.Int16), "reserves"},
		{".safetensors", one("\xff", dtype.Int16), "UTF-8"},
	} {
		if _, err := Writer(c.extension, c.tensors); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s of %v: got %v; want %q", c.extension, c.tensors, err, c.says)
		}
	}
}

func TestTensorLargerThanOnePiece(t *testing.T) {
	data := strings.Repeat("abcdefg", 3<<20)
	want := []Source{source("", dtype.Uint8, data, len(data))}
	if got, err := readAll(write(t, ".NPY", want...)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v with the same data", got, err, want)
	}
}

// fuzzFormat checks that whatever is read can be written and read again unchanged.
func fuzzFormat(f *testing.F, prefix, extension string) {
	f.Add([]byte(write(f, extension, source("w", dtype.Float32, "abcdefgh", 2, 1))))
	for name, c := range badFiles(f) {
		if strings.HasPrefix(name, prefix) && len(c.file) < 4096 {
			f.Add([]byte(c.file))
		}
	}
	for _, c := range goodFiles(f) {
		if len(c.file) < 4096 {
			f.Add([]byte(c.file))
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		tensors, err := readAll(string(file))
		if expect.PlainText(t, err); err != nil {
			return
		}
		if _, err := Writer(extension, tensors); err != nil {
			return
		}
		again, err := readAll(write(t, extension, tensors...))
		same := slices.EqualFunc(tensors, again, func(a, b Source) bool {
			if extension == ".npy" {
				a.Name = ""
			}
			return reflect.DeepEqual(a, b)
		})
		if err != nil || !same {
			t.Fatalf("read %v, then %v, %v", tensors, again, err)
		}
	})
}

func FuzzNPY(f *testing.F)         { fuzzFormat(f, "npy", ".npy") }
func FuzzNPZ(f *testing.F)         { fuzzFormat(f, "npz", ".npz") }
func FuzzSafetensors(f *testing.F) { fuzzFormat(f, "safetensors", ".safetensors") }
