package tensorio_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/tensorio"
)

func put(t *testing.T, path string, content []byte) {
	t.Helper()
	expect.OK(t, os.MkdirAll(filepath.Dir(path), 0o700))
	expect.OK(t, os.WriteFile(path, content, 0o600))
}

// Two shards: one has a and c, and the other b.
var (
	firstShard = append(safetensorsHeader(`{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},
		"c":{"dtype":"U8","shape":[1],"data_offsets":[2,3]}}`), 1, 2, 3)
	secondShard = append(safetensorsHeader(`{"b":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}`), 4)
)

func indexOf(weightMap string) []byte {
	return fmt.Appendf(nil, "{\n  \"metadata\": {\"total_size\": 4, \"by\": \"me\"},\n  \"weight_map\": {%s}\n}\n", weightMap)
}

func loadsBothShards(t *testing.T, index string) {
	t.Helper()
	got := map[string][]uint8{}
	for name, x := range expect.Must(tensorio.Load(devicetest.Open(t, "cpu"), index)) {
		got[name] = devicetest.Read[uint8](t, x)
	}
	expect.Same(t, got, map[string][]uint8{"a": {1, 2}, "b": {4}, "c": {3}})
}

func TestShards(t *testing.T) {
	t.Chdir(t.TempDir())
	put(t, "1.safetensors", firstShard)
	put(t, "more/2.safetensors", secondShard)
	put(t, "m.index.json", indexOf(`"c": "1.safetensors", "b": "more/2.safetensors", "a": "./1.safetensors"`))
	loadsBothShards(t, "m.index.json")
	expect.Same(t, expect.Must(tensorio.Inspect("m.index.json")), tensorio.Contents{
		Format: "safetensors", Metadata: map[string]string{"total_size": "4", "by": "me"},
		Tensors: []tensorio.Entry{
			{Name: "a", DType: axle.Uint8, Shape: []int{2}, Bytes: 2},
			{Name: "b", DType: axle.Uint8, Shape: []int{1}, Bytes: 1},
			{Name: "c", DType: axle.Uint8, Shape: []int{1}, Bytes: 1},
		},
	})
}

func TestShardsInAHuggingFaceCache(t *testing.T) {
	t.Chdir(t.TempDir())
	const repository, snapshot = "hub/models--a--b/", "hub/models--a--b/snapshots/rev/text/"
	put(t, repository+"blobs/index", indexOf(`"a": "1", "b": "2", "c": "1"`))
	put(t, repository+"blobs/first", firstShard)
	put(t, "hub/blobs/5e/second", secondShard)
	put(t, "hub/private", secondShard)
	expect.OK(t, os.MkdirAll(snapshot, 0o700))
	need.Symlink(t, "../../../blobs/index", snapshot+"m.index.json")
	need.Symlink(t, "../../../blobs/first", snapshot+"1")
	need.Symlink(t, "../../../blobs/second", snapshot+"2")
	need.Symlink(t, "../../blobs/5e/second", repository+"blobs/second")
	loadsBothShards(t, snapshot+"m.index.json")

	expect.OK(t, os.Remove(repository+"blobs/second"))
	expect.Error(t, expect.Failure(tensorio.Inspect(snapshot+"m.index.json")), fs.ErrNotExist, `shard "2"`)
	need.Symlink(t, "../../private", repository+"blobs/second")
	expect.Error(t, expect.Failure(tensorio.Inspect(snapshot+"m.index.json")), nil, `shard "2"`, "outside")
}

func TestBadShards(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	t.Chdir(t.TempDir())
	put(t, "outside", secondShard)
	put(t, "m/1", firstShard)
	put(t, "m/2", secondShard)
	put(t, "m/again", firstShard)
	put(t, "m/cut", secondShard[:len(secondShard)-1])
	put(t, "m/npy", append(npyHeader("1,"), 0))
	put(t, "m/folder/file", nil)
	for weightMap, says := range map[string]string{
		`"b": "absent"`:     `shard "absent"`,
		`"b": "../outside"`: "outside the model's folder",
		fmt.Sprintf(`"b": %q`, expect.Must(filepath.Abs("outside"))): "outside the model's folder",
		`"b": "2", "d": "2"`:  `shard "2": it lacks tensor "d"`,
		`"b": "1"`:            `shard "1": it lacks tensor "b"`,
		`"b": "again"`:        `shard "again": it holds tensor "a"`,
		`"b": "cut"`:          "truncated",
		`"b": "npy"`:          "must be safetensors",
		`"b": "folder"`:       "directory",
		`"b": "m.index.json"`: "index of a sharded checkpoint",
		`"b": "\u001b\u0000"`: `shard "\x1b\x00"`,
	} {
		put(t, "m/m.index.json", indexOf(`"a": "1", "c": "1", `+weightMap))
		expect.Error(t, expect.Failure(tensorio.Load(d, "m/m.index.json")), nil, "m.index.json", says)
		expect.Error(t, expect.Failure(tensorio.Inspect("m/m.index.json")), nil, says)
	}
	expect.Same(t, d.Stats().BuffersLive, 0)

	need.Symlink(t, "../outside", "m/link")
	put(t, "m/m.index.json", indexOf(`"b": "link"`))
	expect.Error(t, expect.Failure(tensorio.Load(d, "m/m.index.json")), nil, "outside the model's folder")
}

func TestAnIndexMayHaveAByteOrderMarkButMustBeWhole(t *testing.T) {
	t.Chdir(t.TempDir())
	put(t, "1", firstShard)
	put(t, "2", secondShard)
	whole := indexOf(`"a": "1", "b": "2", "c": "1"`)
	put(t, "m.index.json", append([]byte("\uFEFF"), whole...))
	loadsBothShards(t, "m.index.json")
	for n := 10; n < len(whole)-1; n++ {
		put(t, "m.index.json", whole[:n])
		expect.Error(t, expect.Failure(tensorio.Inspect("m.index.json")), nil, "truncated")
	}
	put(t, "m.index.json", indexOf(""))
	expect.Error(t, expect.Failure(tensorio.Inspect("m.index.json")), nil, "lists no tensors")
}
