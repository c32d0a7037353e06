package mapped

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// Beside returns the path, with no links in it, of a file that the file at owner names as a part of itself. Once links are
// followed it must be in the owner's folder or below or, if the owner is in a Hugging Face cache, among that cache's blobs.
func Beside(owner, name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", errors.New("it is outside the model's folder")
	}
	folder, err := follow(filepath.Dir(owner))
	if err != nil {
		return "", err
	}
	path, err := follow(filepath.Join(folder, name))
	if err != nil {
		return "", err
	}
	if rest, err := filepath.Rel(folder, path); err == nil && filepath.IsLocal(rest) {
		return path, nil
	}
	if owner, err = follow(owner); err != nil {
		return "", err
	}
	if !isCacheBlob(folder, owner, path) {
		return "", fmt.Errorf("it is a link to %q, which is outside the model's folder", path)
	}
	return path, nil
}

func follow(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err // its path has a name from a file in it, unquoted
	}
	return path, err
}

// isCacheBlob reports whether path is a blob of the Hugging Face cache that has folder in a snapshot. None of the
// paths has a link in it, and model is where the model's own file is. A cache is laid out so:
//
//	CACHE/REPOSITORY/snapshots/REVISION/.../FILE   a link to
//	CACHE/REPOSITORY/blobs/HASH                    the content or, if repositories share it, a link to
//	CACHE/blobs/XX/HASH
//
// The model must be among the blobs too, so that folders that only have those names open nothing up.
func isCacheBlob(folder, model, path string) bool {
	for snapshots := filepath.Dir(folder); snapshots != filepath.Dir(snapshots); snapshots = filepath.Dir(snapshots) {
		repository := filepath.Dir(snapshots)
		isBlob := func(file string) bool {
			parent := filepath.Dir(file)
			isShared := len(filepath.Base(parent)) == 2 && filepath.Dir(parent) == filepath.Join(filepath.Dir(repository), "blobs")
			return isShared || parent == filepath.Join(repository, "blobs")
		}
		if filepath.Base(snapshots) == "snapshots" && isBlob(model) && isBlob(path) {
			return true
		}
	}
	return false
}
