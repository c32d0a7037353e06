// Package memcap runs a test in a process whose memory the system caps.
package memcap

import (
	"os"
	"path/filepath"
	"testing"
)

// File writes content, then as many zeros as it takes to reach size, and returns the path. The zeros take no room on disk.
func File(t *testing.T, content []byte, size int64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	err := os.WriteFile(path, content, 0o600)
	if err == nil && size > int64(len(content)) {
		err = os.Truncate(path, size)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}
