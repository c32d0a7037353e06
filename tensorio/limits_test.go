package tensorio_test

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/memcap"
	"github.com/axle/axle/tensorio"
)

func npyHeader(shape string) []byte {
	text := "{'descr': '|u1', 'fortran_order': False, 'shape': (" + shape + ")}"
	return append(binary.LittleEndian.AppendUint32([]byte("\x93NUMPY\x02\x00"), uint32(len(text))), text...)
}

func safetensorsHeader(text string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
}

// zipBomb is a sound archive, but for its checksum, of 4 GiB of zeros.
func zipBomb() []byte {
	const pieces, each = 4 << 10, 1 << 20
	deflated := func(data []byte) []byte {
		var packed bytes.Buffer
		w := expect.Must(flate.NewWriter(&packed, flate.BestCompression))
		expect.Must(w.Write(data))
		_ = w.Flush() // which ends a block, so that blocks can be joined
		return packed.Bytes()
	}
	header := npyHeader(fmt.Sprint(int64(pieces*each), ","))
	stored := slices.Concat(deflated(header), bytes.Repeat(deflated(make([]byte, each)), pieces), []byte{3, 0})
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	expect.Must(expect.Must(w.CreateRaw(&zip.FileHeader{
		Name: "w.npy", Method: zip.Deflate, CompressedSize64: uint64(len(stored)), UncompressedSize64: uint64(len(header)) + pieces*each,
	})).Write(stored))
	_ = w.Close()
	return file.Bytes()
}

// zipDirectory is an archive whose directory lists one empty member n times.
func zipDirectory(n int) []byte {
	const local, central = 30, 46
	file := append([]byte("PK\x03\x04"), make([]byte, local-4)...)
	file = append(file, bytes.Repeat(append([]byte("PK\x01\x02"), make([]byte, central-4)...), n)...)
	return expect.Must(binary.Append(append(file, "PK\x05\x06"...), binary.LittleEndian, struct {
		disks        uint32
		here, all    uint16
		size, offset uint32
		comment      uint16
	}{0, uint16(n), uint16(n), uint32(n * central), local, 0}))
}

func TestFilesPastALimitAreRefusedInLittleMemory(t *testing.T) {
	if !memcap.Enter(t) {
		return
	}
	d := devicetest.Open(t, "cpu")
	const empty = `"":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}`
	large, largeNPY := `{"w":{"dtype":"U8","shape":[4294967296],"data_offsets":[0,4294967296]}}`, npyHeader("4294967296,")
	for _, c := range []struct {
		name    string
		content []byte
		size    int64
		says    string
	}{
		{"npy header", []byte("\x93NUMPY\x02\x00\x00\x00\x00\xf0"), 4 << 30, "over the limit of 1048576"},
		{"npy rank", npyHeader(strings.Repeat("1,", 500000)), 0, "rank 500000 is over the limit"},
		{"npy nesting", npyHeader(strings.Repeat("(", 1000000)), 0, "malformed"},
		{"npy claim", npyHeader("1000000, 1000000"), 0, "truncated"},
		{"npy size", largeNPY, int64(len(largeNPY)) + 4<<30, "out of memory"},
		{"npz bomb", zipBomb(), 0, "out of memory"},
		{"npz members", zipDirectory(1<<18 + 1), 0, "over 262144 tensors"},
		{"npz directory", zipDirectory(1 << 20), 0, "directory is over the limit"},
		{"safetensors header", []byte("\x00\x00\x00\xf0\x00\x00\x00\x00{\""), 4 << 30, "over the limit of 100000000"},
		{"safetensors nesting", safetensorsHeader(`{"w":` + strings.Repeat("[", 1<<24)), 0, "malformed"},
		{"safetensors metadata", safetensorsHeader(`{"__metadata__":{"a":"` + strings.Repeat("a", 1<<24) + `"}}`), 0, "over the limit of 16777216"},
		{"safetensors tensors", safetensorsHeader("{" + strings.Repeat(empty+",", 1<<18) + empty + "}"), 0, "over 262144 tensors"},
		{"index size", []byte(`{"weight_map":{`), 4 << 30, "over the limit of 100000000"},
		{"safetensors size", safetensorsHeader(large), int64(8+len(large)) + 4<<30, "out of memory"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := tensorio.Load(d, memcap.File(t, c.content, c.size)); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %.300v; want %q", err, c.says)
			}
		})
	}
}

func TestNamesAreNeverPaths(t *testing.T) {
	d, root := devicetest.Open(t, "cpu"), t.TempDir()
	folder := filepath.Join(root, "inner")
	expect.OK(t, os.Mkdir(folder, 0o700))
	t.Chdir(folder)
	names := []string{"../above", filepath.ToSlash(filepath.Join(root, "absolute")), `..\above`, "\x1b[2J\u202e"}
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for _, name := range names {
		expect.Must(expect.Must(w.Create(name + ".npy")).Write(append(npyHeader("1,"), 7)))
	}
	expect.OK(t, w.Close())
	tensors := expect.Must(tensorio.Read(d, bytes.NewReader(file.Bytes()), int64(file.Len())))
	for _, name := range names {
		one := map[string]*axle.Tensor{name: tensors[name]}
		expect.OK(t, tensorio.Save("out.safetensors", one))
		err := tensorio.Save("out.npz", one)
		if expect.PlainText(t, err); (err != nil) != strings.HasPrefix(name, "..") {
			t.Errorf("%q: %v", name, err)
		} else if err == nil {
			expect.Same(t, expect.Must(tensorio.Inspect("out.npz")).Tensors[0].Name, name)
		}
	}
	expect.Same(t, [2]int{len(expect.Must(os.ReadDir(root))), len(expect.Must(os.ReadDir(folder)))}, [2]int{1, 2})
}

// BenchmarkScaling saves and loads a file at a usual size and at ten times that.
func BenchmarkScaling(b *testing.B) {
	d := devicetest.Open(b, "cpu")
	for _, extension := range []string{".npz", ".safetensors"} {
		for _, c := range []struct{ tensors, bytes int }{{1000, 1 << 10}, {10000, 1 << 10}, {1, 32 << 20}, {1, 320 << 20}} {
			b.Run(fmt.Sprintf("%s/%d of %d KiB", extension[1:], c.tensors, c.bytes>>10), func(b *testing.B) {
				x, path := axle.FromSlice(d, make([]uint8, c.bytes)), filepath.Join(b.TempDir(), "file"+extension)
				defer x.Close()
				tensors := make(map[string]*axle.Tensor)
				for i := range c.tensors {
					tensors[fmt.Sprint("layer.", i)] = x
				}
				for b.ReportAllocs(); b.Loop(); {
					expect.OK(b, tensorio.Save(path, tensors))
					for _, t := range expect.Must(tensorio.Load(d, path)) {
						t.Close()
					}
				}
			})
		}
	}
}
