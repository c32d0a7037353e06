package diskcache

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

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
		must(t, os.Truncate(c.path("x"), size))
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
	must(t, os.WriteFile(foreign, make([]byte, 1000), 0o600))
	for i, name := range []string{"used", "old"} {
		c.Put(name, make([]byte, 100))
		must(t, os.Chtimes(c.path(name), time.Time{}, time.Unix(int64(1e9+i), 0)))
	}
	c.Get("used")
	c.Put("new", make([]byte, 100))
	for name, want := range map[string]bool{"used": true, "old": false, "new": true} {
		if _, ok := c.Get(name); ok != want {
			t.Errorf("%s present: %v", name, ok)
		}
	}
	_, err := os.Stat(foreign)
	must(t, err)
}
