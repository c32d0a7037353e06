package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/axle/axle/internal/lru"
)

// A process that is killed cannot remove its temporary files, so the next writer to the folder does.
// Each is named after a claim: an empty file that its writer holds in a way that ends with the process.

const prefix = ".axle-"

// ours matches a claim or a temporary file, and picks out the claim.
var ours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\.axle-[A-Z2-7]{26})(\.\d+)?$`) })

// claim makes a claim in dir, for the caller to release.
func claim(dir string) (*os.File, error) {
	sweep(dir)
	for {
		f, err := os.OpenFile(filepath.Join(dir, prefix+rand.Text()[:26]), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return nil, err
		}
		hold(f)
		// A sweep may have come between the making and the holding.
		if !missing(f.Name()) {
			return f, nil
		}
		_ = f.Close()
	}
}

func release(claim *os.File) {
	if claim != nil {
		_ = claim.Close()
		_ = os.Remove(claim.Name())
	}
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// rests holds when each folder is next worth listing, so that many writes to a large one stay linear.
var rests = struct {
	sync.Mutex
	until *lru.Cache[string, time.Time]
}{until: lru.New[string, time.Time](64, nil)}

// RemoveLeftovers removes what a process that died while it wrote path has left beside it.
func RemoveLeftovers(path string) {
	target, _, _ := resolve(path)
	sweep(filepath.Dir(target))
}

// sweep removes what dead writers have left in dir.
func sweep(dir string) {
	start := time.Now()
	rests.Lock()
	until, _ := rests.until.Get(dir)
	rests.Unlock()
	if start.Before(until) {
		return
	}
	folder, err := os.Open(dir)
	if err != nil {
		return
	}
	defer folder.Close()
	listed := 0
	for err == nil {
		var names []string
		names, err = folder.Readdirnames(1024)
		listed += len(names)
		for _, name := range names {
			if match := ours().FindStringSubmatch(name); match != nil {
				owner := filepath.Join(dir, match[1])
				if removeUnlessHeld(owner); name != match[1] && missing(owner) {
					_ = os.Remove(filepath.Join(dir, name))
				}
			}
		}
	}
	if listed > 1000 {
		rests.Lock()
		defer rests.Unlock()
		rests.until.Put(dir, time.Now().Add(100*time.Since(start)))
	}
}
