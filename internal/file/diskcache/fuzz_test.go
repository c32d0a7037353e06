package diskcache

import (
	"bytes"
	"os"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

// FuzzEntry overwrites part of an entry's file and cuts it. That is a hit only if nothing changed, and a Put mends it.
func FuzzEntry(f *testing.F) {
	f.Add("name", []byte("data"), []byte{}, uint16(0), uint16(1000))
	f.Add("../name", []byte("data"), []byte("x"), uint16(33), uint16(1000))
	f.Add("", []byte{}, []byte("more"), uint16(1000), uint16(1000))
	f.Add("name", []byte("data"), []byte{}, uint16(0), uint16(32))
	c := Open(f.TempDir(), "gpu", "1")
	f.Fuzz(func(t *testing.T, name string, data, damage []byte, at, length uint16) {
		defer os.Remove(c.path(name))
		c.Put(name, data)
		written := expect.Must(os.ReadFile(c.path(name)))
		file := bytes.Clone(written)
		file = append(file, damage[copy(file[min(int(at), len(file)):], damage):]...)
		file = file[:min(int(length), len(file))]
		expect.OK(t, os.WriteFile(c.path(name), file, 0o600))
		if got, ok := c.Get(name); ok != bytes.Equal(file, written) || ok && !bytes.Equal(got, data) {
			t.Errorf("got %q, %v", got, ok)
		}
		c.Put(name, data)
		if got, ok := c.Get(name); !ok || !bytes.Equal(got, data) {
			t.Errorf("after a second Put: got %q, %v", got, ok)
		}
	})
}
