package peers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// SeededModels returns a folder in the user's cache with the models of seeded_models.py, which it exports
// once for each version of that script.
func SeededModels(ctx context.Context, python string) (_ string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	script, err := scripts.ReadFile("seeded_models.py")
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, fmt.Sprintf("axle-bench-models-%.4x", sha256.Sum256(script)))
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}
	unpacked, err := unpackScripts()
	if err != nil {
		return "", err
	}
	partial := fmt.Sprint(folder, ".", os.Getpid())
	defer func() { err = errors.Join(err, os.RemoveAll(unpacked), os.RemoveAll(partial)) }()
	if text, err := exec.CommandContext(ctx, python, filepath.Join(unpacked, "seeded_models.py"), partial).CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		return "", fmt.Errorf("exporting the models: %w: %s", err, lines[len(lines)-1])
	}
	if err := os.Rename(partial, folder); err != nil {
		return "", err
	}
	return folder, nil
}
