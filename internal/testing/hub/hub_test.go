package hub

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func TestFolderKeepsOnlyWholeFiles(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch strings.TrimPrefix(r.URL.Path, "/a/b/resolve/main/") {
		case "short":
			w.Header().Set("Content-Length", "100")
		case "whole":
		default:
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, "weights")
	}))
	defer server.Close()
	t.Setenv("HF_ENDPOINT", server.URL)
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}

	for name, want := range map[string]string{"short": "unexpected EOF", "absent": "404"} {
		if _, err := Folder(t.Context(), io.Discard, "a/b", name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	folder, err := Folder(t.Context(), io.Discard, "a/b", "whole", "whole")
	if err != nil {
		t.Fatal(err)
	}
	whole := filepath.Join(folder, "whole")
	data, _ := os.ReadFile(whole)
	if left, _ := filepath.Glob(filepath.Join(folder, "*")); string(data) != "weights" || !slices.Equal(left, []string{whole}) || requests.Load() != 3 {
		t.Errorf("got %q and %v in %d requests", data, left, requests.Load())
	}
}
