package faulttest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/axle/axle/internal/file/atomicfile"
	"github.com/axle/axle/internal/testing/expect"
)

// room is how large LimitFiles lets a file grow.
const room = 40

// LimitFiles makes each write that takes a file past a few bytes fail, as on a full disk.
// If fatal is set, the system instead kills the process in the middle of that write.
func LimitFiles(t *testing.T, fatal bool) {
	expect.OK(t, errors.Join(
		unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: room}), unix.Setrlimit(unix.RLIMIT_CORE, new(unix.Rlimit))))
	if fatal {
		// Go ignores the signal, and os/signal has no way to ask for the default action, which is all zeros.
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGXFSZ), uintptr(unsafe.Pointer(new([4]uint64))), 0, 8, 0, 0); errno != 0 {
			t.Fatal(errno)
		}
	}
}

// Die runs a Child, and ends the test unless LimitFiles kills it.
func Die(t *testing.T, child *exec.Cmd) {
	t.Helper()
	out, err := child.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.Sys().(syscall.WaitStatus).Signal() != unix.SIGXFSZ {
		t.Fatalf("the child was not killed while it wrote: %v\n%s", err, out)
	}
}

// Contents reads every file below folder, and counts apart those that a write has left behind.
func Contents(t *testing.T, folder string) (files map[string]string, leftovers int) {
	t.Helper()
	files = map[string]string{}
	expect.OK(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case strings.HasPrefix(entry.Name(), "."):
			leftovers++
		default:
			files[path] = string(expect.Must(os.ReadFile(path)))
		}
		return err
	}))
	return files, leftovers
}

// Age backdates everything below folder, so that the temporary files there count as stale.
func Age(t *testing.T, folder string) {
	t.Helper()
	then := time.Now().Add(-atomicfile.StaleAfter - time.Minute)
	expect.OK(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chtimes(path, time.Time{}, then)
	}))
}

// Interrupt has write replace its files in a process that is killed, and in one that runs out of room.
// Neither may harm the earlier files, or leave others that a later write does not remove once they are stale.
// Each version must have other contents.
func Interrupt(t *testing.T, write func(folder string, version int) error) {
	if role, folder := Role(); role != "" {
		LimitFiles(t, role == "killed")
		if err := write(folder, 2); err == nil || !strings.Contains(err.Error(), unix.EFBIG.Error()) ||
			!strings.Contains(err.Error(), folder) || strings.Contains(err.Error(), ".axle-") {
			t.Errorf("got %v; want the system's reason, and the name of the user's file", err)
		}
		return
	}
	folder := t.TempDir()
	expect.OK(t, write(folder, 1))
	earlier, _ := Contents(t, folder)
	intact := func(after string) (leftovers int) {
		files, leftovers := Contents(t, folder)
		if !maps.Equal(files, earlier) {
			t.Errorf("after %s, the files are not the earlier ones: %v", after, slices.Collect(maps.Keys(files)))
		}
		return leftovers
	}
	Die(t, Child(t, "killed", folder))
	once := intact("a kill")
	Age(t, folder)
	Die(t, Child(t, "killed", folder))
	if twice := intact("two kills"); twice > once {
		t.Errorf("one kill leaves %d files behind, and two leave %d", once, twice)
	}
	Age(t, folder)
	Pass(t, Child(t, "full", folder))
	if leftovers := intact("a full disk"); leftovers > 0 {
		t.Errorf("%d files are left behind", leftovers)
	}
	expect.OK(t, write(folder, 2))
	if files, leftovers := Contents(t, folder); maps.Equal(files, earlier) || leftovers > 0 {
		t.Errorf("a sound write changed nothing, or left %d files behind", leftovers)
	}
}
