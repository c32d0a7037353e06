package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

func text(s string, then error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return errors.Join(err, then)
	}
}

func TestFailureLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	if err := Write(path, text("old", nil)); err != nil {
		t.Fatal(err)
	}
	if err := Write(path, text(strings.Repeat("new", 1<<16), io.ErrNoProgress)); !errors.Is(err, io.ErrNoProgress) {
		t.Fatalf("got %v", err)
	}
	data, _ := os.ReadFile(path)
	files, _ := os.ReadDir(dir)
	if string(data) != "old" || len(files) != 1 {
		t.Errorf("the file has %d bytes, and the folder %d files", len(data), len(files))
	}
}

func TestFollowsLinkAndKeepsPermissions(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "f"), filepath.Join(t.TempDir(), "link")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	need.Symlink(t, path, link)
	before, _ := os.Stat(path)
	if err := Write(link, text("new", nil)); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(path)
	if after, _ := os.Stat(path); string(data) != "new" || after.Mode() != before.Mode() {
		t.Errorf("the file holds %q with mode %v", data, after.Mode())
	}
}

func TestErrorNamesThePath(t *testing.T) {
	dir := t.TempDir()
	missing := filepath.Join(dir, "absent", "f")
	if err := Write(missing, text("", nil)); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), missing) {
		t.Errorf("in a missing folder: %v", err)
	}
	if err := Write(dir, text("", nil)); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("onto a folder: %v", err)
	}
}

func TestNoFileIsReplacedUntilAllAreWritten(t *testing.T) {
	dir := t.TempDir()
	paths := []string{filepath.Join(dir, "a"), filepath.Join(dir, "b")}
	expect.OK(t, WriteAll(paths, func(_ int, w io.Writer) error { return text("old", nil)(w) }))
	err := WriteAll(paths, func(i int, w io.Writer) error { return text("new", []error{nil, io.ErrNoProgress}[i])(w) })
	first, files := expect.Must(os.ReadFile(paths[0])), expect.Must(os.ReadDir(dir))
	if !errors.Is(err, io.ErrNoProgress) || string(first) != "old" || len(files) != 2 {
		t.Errorf("got %v; the first file holds %q, and the folder %v", err, first, files)
	}
}

func names(dir string) []string { return expect.Must(fs.Glob(os.DirFS(dir), "*")) }

func TestWriteRemovesOnlyStaleTemporaries(t *testing.T) {
	dir := t.TempDir()
	stale, recent := prefix+strings.Repeat("A", 26)+".0", prefix+strings.Repeat("B", 26)+".7"
	for name, age := range map[string]time.Duration{
		stale:         StaleAfter + time.Minute,
		recent:        StaleAfter - time.Minute,
		".axle-notes": 100 * StaleAfter,
	} {
		path := filepath.Join(dir, name)
		expect.OK(t, os.WriteFile(path, nil, 0o600))
		expect.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}
	// The inner write looks for stale files while the outer one has a temporary file.
	inner := func(io.Writer) error { return WriteDisposable(filepath.Join(dir, "inner"), text("", nil)) }
	expect.OK(t, Write(filepath.Join(dir, "outer"), inner))
	expect.Same(t, names(dir), []string{recent, ".axle-notes", "inner", "outer"})
}

func TestRemoveLeftoversSparesOtherWriters(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	expect.OK(t, os.WriteFile(tempPath(path), nil, 0o600))
	RemoveLeftovers(path, os.Getpid()+1)
	RemoveLeftovers(filepath.Join(dir, "other"), os.Getpid())
	expect.Same(t, len(names(dir)), 1)
	RemoveLeftovers(path, os.Getpid())
	expect.Same(t, len(names(dir)), 0)
}
