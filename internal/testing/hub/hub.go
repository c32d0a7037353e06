// Package hub downloads published models from Hugging Face, for the tests.
package hub

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/axle/axle/internal/file/atomicfile"
)

// Folder returns a folder in the user's cache that has the given files of a repository, and downloads
// those that it lacks. $HF_ENDPOINT names a mirror.
func Folder(ctx context.Context, progress io.Writer, repository string, files ...string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "axle-models", repository)
	for _, name := range files {
		path := filepath.Join(folder, name)
		if _, err := os.Stat(path); err == nil {
			continue
		}
		url := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co") + "/" + repository + "/resolve/main/" + name
		if err := download(ctx, progress, url, path); err != nil {
			return "", fmt.Errorf("download %s: %w", url, err)
		}
	}
	return folder, nil
}

func download(ctx context.Context, progress io.Writer, url, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server says %s", response.Status)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	bar := progressbar.NewOptions64(response.ContentLength, progressbar.OptionSetWriter(progress),
		progressbar.OptionSetDescription(filepath.Base(path)), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(30), progressbar.OptionClearOnFinish())
	defer bar.Close()
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.Copy(io.MultiWriter(w, bar), response.Body)
		return err
	})
}
