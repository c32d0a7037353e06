package native

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/axle/axle/internal/fault"
)

// Search says where to look for a library. The places are tried in the order of the fields.
// Path, or else a variable Env that is set, is the user's own choice: nothing else is tried after it.
type Search struct {
	What string // for messages: "PJRT plugin"

	Path string // a file, or a folder that holds one of Names
	Env  string // the name of a variable that holds the same

	Dirs   []string // folders that may hold one of Names
	Python []string // patterns, with slashes, below the package folders of the active Python environment
	Names  []string // file names, which the system's loader is asked for last

	Install string // for messages: `install one with "pip install xla-cpu-pjrt"`
	Global  bool   // as for Open

	// Before, if set, is called with each file about to be opened, to load what it depends on.
	Before func(path string)
}

// Load opens the first library that it finds. It fails with ErrUnavailable, naming the places searched.
func (s Search) Load() (*Library, error) {
	if !Enabled {
		return nil, fault.New(fault.ErrUnavailable, "no %s: %w", s.What, errDisabled)
	}
	path, err := s.Find()
	switch {
	case err == nil:
		if s.Before != nil {
			s.Before(path)
		}
		lib, err := Open(path, s.Global)
		if err != nil {
			return nil, fmt.Errorf("cannot load the %s: %w", s.What, err)
		}
		return lib, nil
	case s.chosen() != "":
		return nil, err
	}
	refused := ""
	for _, name := range s.Names {
		lib, err := Open(name, s.Global)
		if err == nil {
			return lib, nil
		}
		if refused == "" {
			refused = err.Error()
		}
	}
	if refused == "" {
		return nil, err
	}
	return nil, s.notFound("the system's library folders (" + refused + ")")
}

// Find returns the absolute path of the file that Load would open, without asking the system's loader.
func (s Search) Find() (string, error) {
	if chosen := s.chosen(); chosen != "" {
		return s.findChosen(chosen)
	}
	for _, dir := range s.Dirs {
		if path := s.in(dir); path != "" {
			return filepath.Abs(path)
		}
	}
	if len(s.Python) > 0 {
		for dir := range pythonDirs {
			for _, pattern := range s.Python {
				if paths := glob(dir, pattern); len(paths) > 0 {
					return filepath.Abs(paths[0])
				}
			}
		}
	}
	return "", s.notFound()
}

func (s Search) chosen() string {
	if s.Path != "" {
		return s.Path
	}
	return os.Getenv(s.Env)
}

func (s Search) findChosen(path string) (string, error) {
	from := ""
	if s.Path == "" {
		from = " (from $" + s.Env + ")"
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", fault.New(fault.ErrUnavailable, "no %s%s: %w%s", s.What, from, err, s.advice())
	}
	if !info.IsDir() {
		return filepath.Abs(path)
	}
	if file := s.in(path); file != "" {
		return filepath.Abs(file)
	}
	return "", fault.New(fault.ErrUnavailable, "no %s in the folder %s%s%s", s.What, path, from, s.advice())
}

// in returns the first of Names that dir holds, or "".
func (s Search) in(dir string) string {
	for _, name := range s.Names {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func (s Search) notFound(also ...string) error {
	var places []string
	if s.Env != "" {
		places = append(places, "$"+s.Env)
	}
	places = append(places, s.Dirs...)
	if len(s.Python) > 0 {
		places = append(places, "the active Python environment ($VIRTUAL_ENV, $CONDA_PREFIX, python3 on $PATH)")
	}
	places = append(places, also...)
	list := strings.Join(places, ", ")
	if last := len(places) - 1; last > 0 {
		list = strings.Join(places[:last], ", ") + " or " + places[last]
	}
	return fault.New(fault.ErrUnavailable, "no %s in %s%s", s.What, list, s.advice())
}

func (s Search) advice() string {
	if s.Install == "" {
		return ""
	}
	return "; " + s.Install
}
