// Package locate finds the files of a model that a user has named: by a file, a folder, or a name on the hub.
package locate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/axle/axle/internal/hub"
	"github.com/axle/axle/internal/onnx"
)

// store is a folder or a repository. See [hub.Repository] for its methods.
type store interface {
	File(ctx context.Context, name string) (string, error)
	Optional(ctx context.Context, name string) (string, error)
	List(ctx context.Context) ([]string, error)
}

// Model is a model's file, and the place that it is in.
type Model struct {
	Path string // on this machine

	store store
	file  string // in the store
}

// usualFiles are where exporters put a model.
var usualFiles = []string{"onnx/model.onnx", "model.onnx"}

// Find returns the file that name gives, or else the ONNX file of the folder or repository. It downloads only that file.
// Of several, it prefers the usual ones, and then those with the other names.
func Find(ctx context.Context, name string, progress io.Writer, others ...string) (*Model, error) {
	m, source := new(Model), name
	if strings.HasPrefix(name, hub.Prefix) {
		parsed, err := hub.ParseName(name)
		if err != nil {
			return nil, err
		}
		if m.store, err = hub.Open(parsed, progress); err != nil {
			return nil, err
		}
		m.file, source = parsed.File, parsed.Repository
	} else if info, err := os.Stat(name); err != nil {
		return nil, missing(name, err)
	} else if info.IsDir() {
		m.store = folder(name)
	} else {
		m.Path, m.store, m.file = name, folder(filepath.Dir(name)), filepath.Base(name)
		if full, err := filepath.Abs(name); err == nil && filepath.Base(filepath.Dir(full)) == "onnx" {
			m.store, m.file = folder(filepath.Dir(filepath.Dir(full))), "onnx/"+m.file
		}
		return m, nil
	}

	candidates := slices.Clone(usualFiles)
	for _, other := range others {
		candidates = append(candidates, "onnx/"+other, other)
	}
	if m.file != "" {
		candidates = []string{m.file}
	}
	var absent error
	for _, file := range candidates {
		if m.Path, absent = m.store.File(ctx, file); absent == nil {
			m.file = file
			return m, nil
		}
		if !errors.Is(absent, fs.ErrNotExist) && !errors.Is(absent, hub.ErrNotCached) {
			return nil, absent
		}
	}
	return m, m.findOnly(ctx, source, absent)
}

func missing(name string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if _, notName := hub.ParseName(hub.Prefix + name); errors.Is(err, fs.ErrNotExist) && notName == nil && strings.Count(name, "/") == 1 {
		return fmt.Errorf("%w; for a model on the Hugging Face Hub, write %s%s", err, hub.Prefix, name)
	}
	return err
}

// findOnly settles for an ONNX file of any name if there is just one, and otherwise says what there is.
func (m *Model) findOnly(ctx context.Context, source string, absent error) error {
	files, err := m.store.List(ctx)
	files = slices.DeleteFunc(files, func(file string) bool { return !strings.EqualFold(path.Ext(file), ".onnx") })
	export := fmt.Sprintf(`export one with "optimum-cli export onnx --model %s FOLDER", from the Python package optimum-onnx; for a reranker, add "--task text-classification"`, source)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case m.file == "" && len(files) == 1:
		m.file = files[0]
		m.Path, err = m.store.File(ctx, m.file)
		return err
	case m.file != "" && len(files) > 0:
		return fmt.Errorf("%w; its ONNX files are %s", absent, firstFew(files))
	case len(files) > 0:
		return fmt.Errorf("it has several ONNX files, so add one to its name: %s", firstFew(files))
	case m.file != "":
		return absent
	case errors.Is(absent, hub.ErrNotCached):
		return errors.Unwrap(absent)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no such repository or revision, or it has no ONNX file; check its name, or %s", export)
	case err != nil:
		return fmt.Errorf("it has no %s, and its files cannot be listed: %w", strings.Join(usualFiles, " or "), err)
	}
	return fmt.Errorf("it has no ONNX file; %s", export)
}

func firstFew(files []string) string {
	const most = 12
	slices.Sort(files)
	if len(files) > most {
		files = append(files[:most], "...")
	}
	return strings.Join(files, ", ")
}

// FetchParts downloads the files that the model's own refers to: ONNX's external data, or the shards of an index.
// If that file is damaged, it leaves it to the loader to say how.
func (m *Model) FetchParts(ctx context.Context) error {
	if _, local := m.store.(folder); local {
		return nil
	}
	var parts []string
	if strings.HasSuffix(m.file, ".index.json") {
		var index struct {
			Shards map[string]string `json:"weight_map"`
		}
		data, _ := os.ReadFile(m.Path)
		_ = json.Unmarshal(data, &index)
		parts = slices.Collect(maps.Values(index.Shards))
	} else if f, err := onnx.Open(ctx, m.Path, 0); err == nil {
		parts = f.ExternalFiles()
		f.Close()
	}
	slices.Sort(parts)
	for _, part := range slices.Compact(parts) {
		if filepath.IsLocal(part) {
			if _, err := m.store.File(ctx, path.Join(path.Dir(m.file), part)); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// Sibling returns the model in the same folder whose file's name has other in place of part. It downloads only that file.
func (m *Model) Sibling(ctx context.Context, part, other string) (*Model, error) {
	in, name := path.Split(m.file)
	if !strings.Contains(name, part) {
		return nil, fmt.Errorf("it needs %s.onnx, which is looked for only beside %s.onnx", other, part)
	}
	sibling := &Model{store: m.store, file: in + strings.Replace(name, part, other, 1)}
	var err error
	sibling.Path, err = m.store.File(ctx, sibling.file)
	return sibling, err
}

// Name returns the name of the model's file, without its folder.
func (m *Model) Name() string { return path.Base(m.file) }

// Beside returns the path of a file that goes with the model, such as its tokenizer, or "" if there is none.
// It may be in the model's folder or at the top of the repository.
func (m *Model) Beside(ctx context.Context, name string) (string, error) {
	if !fs.ValidPath(name) {
		return "", fmt.Errorf("%q is outside the model's folder", name)
	}
	folders := slices.Compact([]string{path.Dir(m.file), "."})
	// A repository's onnx folder seldom has more than models, and each try is a request. On a disk, what is above one may be unrelated.
	if _, local := m.store.(folder); !local && folders[0] == "onnx" {
		slices.Reverse(folders)
	}
	for _, in := range folders {
		if found, err := m.store.Optional(ctx, path.Join(in, name)); found != "" || err != nil {
			return found, err
		}
	}
	return "", nil
}

type folder string

func (f folder) File(_ context.Context, name string) (string, error) {
	file := filepath.Join(string(f), name)
	_, err := os.Stat(file)
	return file, err
}

func (f folder) Optional(ctx context.Context, name string) (string, error) {
	file, err := f.File(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return file, err
}

func (f folder) List(context.Context) ([]string, error) { return hub.Files(string(f)), nil }
