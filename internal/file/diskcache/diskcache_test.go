package diskcache

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/faulttest"
)

func TestEntryBelongsToItsDeviceAndDriver(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	Open(dir, "gpu", "1").Put("a/b", []byte("data"))
	if data, ok := Open(dir, "gpu", "1").Get("a/b"); !ok || string(data) != "data" {
		t.Errorf("got %q, %v", data, ok)
	}
	for _, c := range []*Cache{Open(dir, "gpu", "2"), Open(dir, "other", "1"), Open("", "gpu", "1")} {
		if _, ok := c.Get("a/b"); ok {
			t.Errorf("%+v finds the entry", c)
		}
	}
}

func TestDamageIsAMiss(t *testing.T) {
	c := Open(t.TempDir(), "gpu", "1")
	for _, size := range []int64{0, 10, 35, 100, 2 * MaxBytes} {
		c.Put("x", []byte("data"))
		expect.OK(t, os.Truncate(c.path("x"), size))
		if _, ok := c.Get("x"); ok {
			t.Errorf("a file cut to %d bytes is a hit", size)
		}
	}
	unwritable := Open(c.path("x"), "gpu", "1")
	unwritable.Put("x", nil)
	if _, ok := unwritable.Get("x"); ok {
		t.Error("a file serves as a folder")
	}
}

func TestPruningTakesTheOldestOfItsOwnFiles(t *testing.T) {
	c := Open(t.TempDir(), "gpu", "1")
	c.limit = 300
	foreign := filepath.Join(c.dir, "notes")
	expect.OK(t, os.WriteFile(foreign, make([]byte, 1000), 0o600))
	for i, name := range []string{"used", "old"} {
		c.Put(name, make([]byte, 100))
		expect.OK(t, os.Chtimes(c.path(name), time.Time{}, time.Unix(int64(1e9+i), 0)))
	}
	c.Get("used")
	c.Put("new", make([]byte, 100))
	for name, want := range map[string]bool{"used": true, "old": false, "new": true} {
		if _, ok := c.Get(name); ok != want {
			t.Errorf("%s present: %v", name, ok)
		}
	}
	_, err := os.Stat(foreign)
	expect.OK(t, err)
}

func TestNumberOfFilesIsBounded(t *testing.T) {
	c := Open(t.TempDir(), "gpu", "1")
	for i := range MaxFiles + 5 {
		old := c.path(strconv.Itoa(i))
		expect.OK(t, errors.Join(os.WriteFile(old, nil, 0o600), os.Chtimes(old, time.Time{}, time.Unix(1e9, 0))))
	}
	c.Put("new", nil)
	files, err := os.ReadDir(c.dir)
	if _, ok := c.Get("new"); err != nil || !ok || len(files) != MaxFiles {
		t.Errorf("there are %d files, and the newest is among them: %v; %v", len(files), ok, err)
	}
}

// Each process replaces, reads and prunes the entries of the others.
func TestProcessesSeeOnlyWholeEntries(t *testing.T) {
	role, dir := faulttest.Role()
	if role == "" {
		dir = t.TempDir()
		var wg sync.WaitGroup
		for _, role := range []string{"a", "b", "c", "d"} {
			wg.Go(func() { faulttest.Pass(t, faulttest.Child(t, role, dir)) })
		}
		wg.Wait()
		return
	}
	const size = 100_000
	c, hits := Open(dir, "gpu", "1"), 0
	c.limit = 5 * size
	for i := range 40 {
		name := strconv.Itoa(i % 6)
		c.Put(name, bytes.Repeat([]byte(name+role), size/2))
		if data, ok := c.Get(name); ok {
			if hits++; !bytes.Equal(data, bytes.Repeat([]byte{name[0], data[1]}, size/2)) {
				t.Fatalf("entry %s is not one that was put", name)
			}
		}
	}
	if hits == 0 {
		t.Error("nothing was ever found")
	}
}
