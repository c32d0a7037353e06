package tensorio

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/file/atomicfile"
	"github.com/axle/axle/internal/file/tensorfile"
)

// Save writes tensors, which may be on different devices, in the format of path's extension: .npy,
// .npz or .safetensors. A .npy file takes one tensor, and drops its name.
//
// The file appears whole or not at all: after an error or a crash, an earlier file at path is intact.
func Save(path string, tensors map[string]*axle.Tensor) error {
	if err := save(path, tensors); err != nil {
		return pathError("save", path, err)
	}
	return nil
}

func save(path string, tensors map[string]*axle.Tensor) error {
	var sources []tensorfile.Source
	var all []*axle.Tensor
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		if err := t.Err(); err != nil {
			return tensorfile.About(name, err)
		}
		header := tensorfile.Header{Name: name, DType: dtype.T(t.DType()), Shape: t.Shape()}
		sources, all = append(sources, tensorfile.Source{Header: header, Data: t}), append(all, t)
	}
	write, err := tensorfile.Writer(filepath.Ext(path), sources)
	if err != nil {
		return err
	}
	// Together, so that what they share is computed once.
	if err := axle.Eval(context.Background(), all...); err != nil {
		return err
	}
	return atomicfile.Write(path, write)
}
