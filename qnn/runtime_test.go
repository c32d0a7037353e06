package qnn_test

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/qnn"
)

func TestRuntimeDescribesItself(t *testing.T) {
	rt := open(t)
	info := rt.Info()
	if info.Backend != "htp" || !info.HasDevice || !strings.HasPrefix(info.APIVersion, "2.") || rt.Closed() ||
		!regexp.MustCompile(`^v2\.\d+\.\d+`).MatchString(info.BuildID) ||
		filepath.Base(info.Library) != "libQnnHtp.so" || filepath.Base(info.SystemLibrary) != "libQnnSystem.so" {
		t.Errorf("%+v", info)
	}
	if err := rt.Close(); err != nil || !rt.Closed() || rt.Info() != info {
		t.Errorf("after Close: %v, %v, %+v", err, rt.Closed(), rt.Info())
	}
}

// QNN's IR back end only writes graphs out: it has no device, and loads nothing.
func TestBackendWithNoDevice(t *testing.T) {
	ir := qnn.WithBackend(filepath.Join(filepath.Dir(open(t).Info().Library), "libQnnIr.so"))
	rt := open(t, ir)
	if info := rt.Info(); info.HasDevice || info.Backend == "htp" {
		t.Errorf("%+v", info)
	}
	_, err := rt.LoadFile(qnntest.Path(t, "mlp.bin"))
	expect.Error(t, err, axle.ErrUnsupported, "contextCreateFromBinary", "1000", "QNN_COMMON_ERROR_NOT_SUPPORTED", "for back end htp")
	_, err = qnn.Open(ir, qnn.WithPerformance(qnn.Burst))
	expect.Error(t, err, axle.ErrUnsupported, "only HTP")
}

func TestPerformanceModes(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, mode := range []qnn.Performance{qnn.Burst, qnn.Sustained, qnn.Balanced, qnn.PowerSaver} {
		_, g := load(t, open(t, qnn.WithPerformance(mode)), "tiny")
		runSample(t, d, g, "tiny")
	}
	_, err := qnn.Open(qnn.WithPerformance("fast"))
	expect.Error(t, err, nil, `"fast"`, "burst")
}

func TestLogGoesToSlogAtTheChosenLevel(t *testing.T) {
	logs := map[slog.Level]*bytes.Buffer{slog.LevelError: {}, slog.LevelWarn: {}, slog.LevelDebug: {}}
	var runtimes []*qnn.Runtime
	for level, text := range logs {
		logger := slog.New(slog.NewTextHandler(text, &slog.HandlerOptions{Level: slog.LevelDebug}))
		runtimes = append(runtimes, open(t, qnn.WithLogger(logger, level)), open(t, qnn.WithLogger(logger, level)))
	}
	load(t, runtimes[0], "tiny")
	_, err := runtimes[0].Load(fromTheFuture(t))
	expect.Error(t, err, nil, "contextCreateFromBinary")
	for level, text := range logs {
		for _, other := range []slog.Level{slog.LevelError, slog.LevelWarn, slog.LevelInfo, slog.LevelDebug} {
			if got := strings.Contains(text.String(), "level="+other.String()); got != (other >= level) {
				t.Errorf("a log of level %v has messages of level %v: %v", level, other, got)
			}
		}
		// The number comes from a va_list. Two runtimes share the logger, which should hear of it once.
		if n := strings.Count(text.String(), "with err 0x1388"); n != 1 {
			t.Errorf("a log of level %v has the failure %d times", level, n)
		}
	}
	for _, rt := range runtimes {
		rt.Close()
	}
	logs[slog.LevelError].Reset()
	if _, err := open(t).Load(fromTheFuture(t)); err == nil || logs[slog.LevelError].Len() > 0 {
		t.Errorf("%v; a closed runtime logged %q", err, logs[slog.LevelError])
	}
}

// fromTheFuture returns a binary that claims to be from a later SDK.
func fromTheFuture(t *testing.T) []byte {
	data := must(os.ReadFile(qnntest.Path(t, "tiny.bin")))(t)
	info := must(qnn.Inspect(qnntest.Path(t, "tiny.bin")))(t)
	minor := byte(must(strconv.Atoi(strings.Split(info.APIVersion, ".")[1]))(t))
	core := []byte{2, 0, 0, 0, minor, 0, 0, 0, 0, 0, 0, 0}
	data[bytes.Index(data, core)+len(core)]++ // the back end's own version follows QNN's
	return bytes.ReplaceAll(data, []byte(info.BuildID), []byte("v2.99"+info.BuildID[5:]))
}

func TestErrorsCarryCodeNameAndCure(t *testing.T) {
	rt := open(t)
	_, err := rt.Load(fromTheFuture(t))
	e, ok := errors.AsType[*qnn.Error](err)
	if !ok || e.Code != 5000 || e.Name != "QNN_CONTEXT_ERROR_INVALID_ARGUMENT" || e.Function != "contextCreateFromBinary" {
		t.Fatalf("%#v", err)
	}
	expect.Error(t, err, nil, "5000", e.Name, "newer SDK or for another chip", "newer context binary on old SDK", "from SDK v2.99", rt.Info().BuildID)
}

func TestBadFiles(t *testing.T) {
	rt, folder := open(t), t.TempDir()
	whole := must(os.ReadFile(qnntest.Path(t, "mlp.bin")))(t)
	before := qnn.ReadStats().Contexts
	try := func(data []byte, words ...string) {
		t.Helper()
		path := filepath.Join(folder, "bad.bin")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := rt.Load(data)
		expect.Error(t, err, nil, words...)
		_, err = rt.LoadFile(path)
		expect.Error(t, err, nil, append(words, path)...)
		_, err = qnn.Inspect(path)
		expect.Error(t, err, nil, append(words, path)...)
	}
	try(nil, "is empty")
	for size := 1; size < len(whole); size += 1 + size/8 {
		try(whole[:size], "not a whole context binary")
	}
	try(whole[:len(whole)-1], "not a whole context binary", "MALFORMED_BINARY")
	try(must(os.ReadFile(qnntest.Path(t, "mlp.onnx")))(t), "not a whole context binary")
	try(make([]byte, 8192), "not a whole context binary")
	try(bytes.Repeat([]byte{0xff}, 8192), "not a whole context binary")

	_, err := rt.LoadFile(filepath.Join(folder, "absent.bin"))
	expect.Error(t, err, fs.ErrNotExist, "absent.bin")
	_, err = rt.LoadFile(folder)
	expect.Error(t, err, nil, "it is a directory")
	if after := qnn.ReadStats().Contexts; after != before {
		t.Errorf("the count of contexts went from %+v to %+v", before, after)
	}
}

func TestMissingLibrary(t *testing.T) {
	empty := t.TempDir()
	_, err := qnn.Open(qnn.WithBackend(filepath.Join(empty, "libQnnHtp.so")))
	expect.Error(t, err, axle.ErrUnavailable, "QNN back end")
	t.Setenv("QNN_SDK_ROOT", empty)
	_, err = qnn.Open(qnn.WithBackend("cpu"))
	expect.Error(t, err, axle.ErrUnavailable, "QnnCpu")
}

// link makes folder hold the named libraries of the installed SDK.
func link(t *testing.T, info qnn.RuntimeInfo, folder string, names ...string) {
	err := os.MkdirAll(folder, 0o700)
	for _, name := range names {
		err = errors.Join(err, os.Symlink(filepath.Join(filepath.Dir(info.Library), name), filepath.Join(folder, name)))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestLibrariesGivenAndFound(t *testing.T) {
	info, root := open(t).Info(), t.TempDir()
	_, err := qnn.Open(qnn.WithBackend(info.SystemLibrary))
	expect.Error(t, err, axle.ErrUnavailable, "does not export QnnInterface_getProviders")
	_, err = qnn.Open(qnn.WithSystemLibrary(root))
	expect.Error(t, err, axle.ErrUnavailable, "system library", root, "pip install onnxruntime-qnn")

	t.Setenv("QNN_SDK_ROOT", root)
	folder := filepath.Join(root, "lib", "x86_64-linux-clang")
	_, err = qnn.Open(qnn.WithBackend("cpu"))
	expect.Error(t, err, axle.ErrUnavailable, folder, "QNN_SDK_ROOT")
	if got := open(t, qnn.WithBackend(info.Library)).Info(); got != info {
		t.Errorf("the system library was not found beside the back end: %+v", got)
	}
	link(t, info, folder, "libQnnHtp.so", "libQnnSystem.so")
	rt := open(t)
	if got := rt.Info(); filepath.Dir(got.Library) != folder || filepath.Dir(got.SystemLibrary) != folder {
		t.Errorf("%+v is not in %s", got, folder)
	}
	_, g := load(t, rt, "tiny")
	runSample(t, devicetest.Open(t, "cpu"), g, "tiny")
}

// Away from their wheel, the libraries cannot find its libc++. That needs a process that has not loaded it yet.
func TestMissingLibcxx(t *testing.T) {
	const variable = "AXLE_TEST_QNN_FOLDER"
	if folder := os.Getenv(variable); folder != "" {
		_, err := qnn.Open(qnn.WithBackend(folder))
		expect.Error(t, err, axle.ErrUnavailable, "install Debian's libc++1")
		return
	}
	folder := t.TempDir()
	link(t, open(t).Info(), folder, "libQnnHtp.so")
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+folder)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
