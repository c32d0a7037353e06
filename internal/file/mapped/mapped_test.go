package mapped

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

func TestEvictingLosesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, content := range [][]byte{nil, []byte("a"), bytes.Repeat([]byte("abcdefg"), 1<<16)} {
		expect.OK(t, os.WriteFile(path, content, 0o600))
		f, other := expect.Must(Open(path)), bytes.Clone(content)
		f.Evict(f.Data[len(content)/3:])
		f.Evict(other)
		if !bytes.Equal(f.Data, content) || !bytes.Equal(other, content) {
			t.Errorf("%d bytes have changed", len(content))
		}
		f.Close()
		f.Close()
		expect.OK(t, os.Remove(path)) // which Windows refuses while it is mapped
	}
}

func TestOnlyRegularFilesOpen(t *testing.T) {
	dir := t.TempDir()
	if _, err := Open(filepath.Join(dir, "absent")); !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
	for path, want := range map[string]string{dir: "it is a directory", os.DevNull: "it is not a regular file"} {
		if _, err := Open(path); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
