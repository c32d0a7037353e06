package atomicfile

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/axle/axle/internal/lru"
)

// StaleAfter is how long a temporary file must go unmodified before a write to its folder removes it.
// A process that is killed cannot remove its own. A writer that stalls for this long may lose its temporary file,
// and then fails with the old file intact.
const StaleAfter = time.Hour

const prefix = ".axle-"

// tempPattern matches the names that tempPath makes, and none that a user is likely to choose.
var tempPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\.axle-[A-Z2-7]{26}\.\d+$`) })

// tempPath returns a new name for the temporary file that will replace target.
func tempPath(target string) string {
	return filepath.Join(filepath.Dir(target), prefix+rand.Text()[:26]+writerSuffix(target, os.Getpid()))
}

// writerSuffix identifies the temporary files of one process for one target.
func writerSuffix(target string, pid int) string {
	return fmt.Sprintf(".%d", crc32.ChecksumIEEE(fmt.Appendf(nil, "%d/%s", pid, filepath.Base(target))))
}

// RemoveLeftovers removes the temporary files of a process that is known to have died while it wrote path.
func RemoveLeftovers(path string, pid int) {
	target, _, _ := resolve(path)
	suffix := writerSuffix(target, pid)
	removeTemps(filepath.Dir(target), func(temp string) bool { return strings.HasSuffix(temp, suffix) })
}

// nextScan holds when each large folder may next be listed, so that n writes to it do not take time in n².
var nextScan = struct {
	sync.Mutex
	byFolder *lru.Cache[string, time.Time]
}{byFolder: lru.New[string, time.Time](64, nil)}

// removeStale removes the temporary files in dir that are older than StaleAfter.
func removeStale(dir string) {
	start := time.Now()
	nextScan.Lock()
	due, _ := nextScan.byFolder.Get(dir)
	nextScan.Unlock()
	if start.Before(due) {
		return
	}
	listed := removeTemps(dir, func(temp string) bool {
		info, err := os.Lstat(temp)
		return err == nil && start.Sub(info.ModTime()) > StaleAfter
	})
	if listed > 1000 {
		nextScan.Lock()
		defer nextScan.Unlock()
		nextScan.byFolder.Put(dir, time.Now().Add(100*time.Since(start)))
	}
}

// removeTemps removes the temporary files in dir for whose paths remove is true. It returns how many entries dir had.
func removeTemps(dir string, remove func(temp string) bool) (listed int) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed keeps its leftovers
	for _, entry := range entries {
		name := entry.Name()
		if tempPattern().MatchString(name) && remove(filepath.Join(dir, name)) {
			_ = os.Remove(filepath.Join(dir, name))
		}
	}
	return len(entries)
}
