package posteriordb

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/axle/axle/mcmc"
)

// Database is the folder of a copy of posteriordb's repository.
type Database string

func (db Database) path(parts ...string) string {
	return filepath.Join(string(db), "posterior_database", filepath.Join(parts...))
}

// unzip reads a file that is the only member of its archive.
func unzip(path string) ([]byte, error) {
	archive, err := zip.OpenReader(path + ".zip")
	if err != nil {
		return nil, err
	}
	defer func() { _ = archive.Close() }()
	return fs.ReadFile(archive, filepath.Base(path))
}

// Program returns a posterior's Stan code.
func (db Database) Program(p Posterior) ([]byte, error) {
	if p.program != nil {
		return p.program, nil
	}
	_, model, _ := strings.Cut(p.Name, "-")
	return os.ReadFile(db.path("models", "stan", model+".stan"))
}

// Data returns a posterior's data, and their JSON.
func (db Database) Data(p Posterior) (Arrays, []byte, error) {
	if p.program != nil {
		data, _ := p.Simulate(1)
		text, err := data.forStan()
		return data, text, err
	}
	name, _, _ := strings.Cut(p.Name, "-")
	text, err := unzip(db.path("data", "data", name+".json"))
	var fields map[string]any
	if err == nil {
		err = json.Unmarshal(text, &fields)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the data of %s: %w", p.Name, err)
	}
	data := make(Arrays)
	for name, value := range fields {
		data[name] = flatten(nil, value)
	}
	return data, text, nil
}

// forStan returns JSON in which an array of one number is a scalar.
func (a Arrays) forStan() ([]byte, error) {
	fields := make(map[string]any)
	for name, values := range a {
		if fields[name] = values; len(values) == 1 {
			fields[name] = values[0]
		}
	}
	return json.Marshal(fields)
}

func flatten(dst []float64, value any) []float64 {
	switch value := value.(type) {
	case float64:
		return append(dst, value)
	case []any:
		for _, element := range value {
			dst = flatten(dst, element)
		}
	}
	return dst
}

// Reference summarises a posterior's reference draws. The error is fs.ErrNotExist if the database has none.
func (db Database) Reference(p Posterior) (stats []mcmc.Stat, err error) {
	text, err := unzip(db.path("reference_posteriors", "draws", "draws", p.Name+".json"))
	var chains []Arrays
	if err == nil {
		err = json.Unmarshal(text, &chains)
	}
	if err != nil {
		return nil, fmt.Errorf("the reference draws of %s: %w", p.Name, err)
	}
	byName := make(map[string][][]float64)
	for _, chain := range chains {
		for name, draws := range chain {
			byName[name] = append(byName[name], draws)
		}
	}
	for name, draws := range byName {
		stats = append(stats, p.Summarize(name, draws))
	}
	return stats, nil
}
