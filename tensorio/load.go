package tensorio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/mapped"
	"github.com/axle/axle/internal/file/plaintext"
	"github.com/axle/axle/internal/file/tensorfile"
)

// ErrFormat means that a file's content is none of the three formats. A damaged file gives another error.
var ErrFormat = tensorfile.ErrFormat

// Load puts every tensor of a file on d. The caller closes them; after an error there are none.
// Given the index of a sharded checkpoint, such as model.safetensors.index.json, it loads every shard.
func Load(d *axle.Device, path string) (map[string]*axle.Tensor, error) {
	return withFile("load", path, func(r io.ReaderAt, size int64, openShard tensorfile.ShardOpener) (map[string]*axle.Tensor, error) {
		return read(d, r, size, openShard)
	})
}

// Read is [Load] for a file of size bytes that r holds. It cannot follow an index to its shards.
func Read(d *axle.Device, r io.ReaderAt, size int64) (map[string]*axle.Tensor, error) {
	tensors, err := read(d, r, size, nil)
	if err != nil {
		return nil, fmt.Errorf("axle: read tensors: %w", err)
	}
	return tensors, nil
}

// withFile calls use on an open file, and says in any error what was being done to which. It closes the shards that use opens.
func withFile[T any](verb, path string, use func(io.ReaderAt, int64, tensorfile.ShardOpener) (T, error)) (result T, err error) {
	defer func() {
		if err != nil {
			err = pathError(verb, path, err)
		}
	}()
	f, size, err := mapped.OpenRegular(path)
	if err != nil {
		return result, err
	}
	defer f.Close()
	var shards []io.Closer
	defer func() {
		for _, shard := range shards {
			_ = shard.Close()
		}
	}()
	return use(f, size, func(name string) (io.ReaderAt, int64, error) {
		found, err := mapped.Beside(path, name)
		if err != nil {
			return nil, 0, err
		}
		shard, size, err := mapped.OpenRegular(found)
		if err != nil {
			return nil, 0, err
		}
		shards = append(shards, shard)
		return shard, size, nil
	})
}

func pathError(verb, path string, err error) error {
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only a bare one would repeat the path
		err = e.Err
	}
	return plaintext.Error(fmt.Errorf("axle: %s %s: %w", verb, path, err))
}

func read(d *axle.Device, r io.ReaderAt, size int64, openShard tensorfile.ShardOpener) (map[string]*axle.Tensor, error) {
	if d == nil || r == nil {
		return nil, errors.New("the device or the reader is nil")
	}
	contents, err := tensorfile.Scan(r, size, openShard)
	if err != nil {
		return nil, err
	}
	for _, e := range contents.Entries {
		if e.Unsupported != nil {
			return nil, tensorfile.About(e.Name, e.Unsupported.Err)
		}
	}
	if err := checkRoom(d.Info(), contents.Entries); err != nil {
		return nil, err
	}
	tensors := make(map[string]*axle.Tensor, len(contents.Entries))
	if err := fill(tensors, d, contents.Entries); err != nil {
		for _, t := range tensors {
			t.Close()
		}
		return nil, err
	}
	return tensors, nil
}

// bytesPerWait is how much is uploaded between waits for the device. An upload that finds no room stays
// on the host until it is evaluated, so without them a full device would go unnoticed and fill the host too.
const bytesPerWait = 64 << 20

func fill(tensors map[string]*axle.Tensor, d *axle.Device, entries []tensorfile.Entry) (err error) {
	var buf []byte
	var pending []*axle.Tensor
	var bytes int
	for i, e := range entries {
		if buf, err = e.Read(buf); err != nil {
			return err
		}
		t := upload(d, e, buf)
		if err := t.Err(); err != nil {
			return tensorfile.About(e.Name, err)
		}
		tensors[e.Name], pending, bytes = t, append(pending, t), bytes+len(buf)
		if bytes >= bytesPerWait || i == len(entries)-1 {
			if err := axle.Eval(context.Background(), pending...); err != nil {
				return err
			}
			pending, bytes = pending[:0], 0
		}
	}
	return nil
}

// checkRoom refuses what could never fit before it is read, since a compressed file grows up to a thousandfold.
func checkRoom(info axle.DeviceInfo, entries []tensorfile.Entry) error {
	room := cmp.Or(info.Memory, math.MaxInt64)
	for _, e := range entries {
		bytes := int64(e.Bytes())
		if room -= bytes; room < 0 {
			return fault.New(axle.ErrOutOfMemory, "out of memory: its tensors need more than the %d bytes that %s may use", info.Memory, info.Spec)
		}
		if bytes > cmp.Or(info.MaxAllocation, math.MaxInt64) {
			return tensorfile.About(e.Name, fault.New(axle.ErrOutOfMemory,
				"out of memory: %v takes %d bytes, and the largest allocation on %s is %d", e.Header, bytes, info.Spec, info.MaxAllocation))
		}
	}
	return nil
}

func upload(d *axle.Device, e tensorfile.Entry, data []byte) *axle.Tensor {
	dt := axle.DType(e.DType)
	stored, axes := e.Shape, make([]int, len(e.Shape))
	if e.Fortran {
		stored = slices.Clone(e.Shape)
		slices.Reverse(stored)
	}
	t := axle.FromBytes(d, dt, data, stored...)
	switch {
	case len(stored) == 0:
		defer t.Close()
		return t.Reshape() // FromBytes takes no shape to mean a vector
	case e.Fortran:
		defer t.Close()
		for i := range axes {
			axes[i] = len(axes) - 1 - i
		}
		return t.Transpose(axes...)
	}
	return t
}
