package pjrt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

// platform follows $AXLE_DEVICE where that names one of XLA's, so that the tests can be run on a GPU.
func platform() string {
	if name, ok := strings.CutPrefix(os.Getenv("AXLE_DEVICE"), "xla:"); ok {
		return name
	}
	return "cpu"
}

// config keeps what the driver logs, if given a place for it.
func config(log ...*bytes.Buffer) device.Config {
	if len(log) == 0 {
		return device.Config{Logger: slog.New(slog.DiscardHandler)}
	}
	return device.Config{Logger: slog.New(slog.NewTextHandler(log[0], &slog.HandlerOptions{Level: slog.LevelDebug}))}
}

func open(t *testing.T, index int, cfg device.Config) *Device {
	t.Helper()
	d, err := Open(platform(), index, cfg)
	if errors.Is(err, fault.ErrUnavailable) {
		need.Missing(t, "xla", err.Error())
	}
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, d.Close()) })
	return d.(*Device)
}

func upload[T any](t *testing.T, d *Device, dt dtype.T, values []T, shape ...int) device.Buffer {
	t.Helper()
	data, err := binary.Append(nil, binary.LittleEndian, values)
	expect.OK(t, err)
	b, err := d.Upload(dt, shape, data)
	expect.OK(t, err)
	return b
}

func download[T any](t *testing.T, d *Device, b device.Buffer) []T {
	t.Helper()
	data, values := make([]byte, b.(*tensor).buffer.Bytes()), make([]T, graph.Size(b.(*tensor).buffer.Shape))
	expect.OK(t, d.Download(t.Context(), []device.Read{{Src: b, Dst: data}}))
	_, err := binary.Decode(data, binary.LittleEndian, values)
	expect.OK(t, err)
	return values
}

func launch(ctx context.Context, d *Device, g *graph.Graph, spare []bool, in ...device.Buffer) ([]device.Buffer, error) {
	p, err := d.Compile(context.Background(), g)
	if err != nil {
		return nil, err
	}
	defer p.Release()
	out := make([]device.Buffer, len(g.Outputs))
	return out, d.Launch(ctx, p, in, spare, out)
}

func evaluate[T any](t *testing.T, d *Device, g *graph.Graph, in ...device.Buffer) []T {
	t.Helper()
	out, err := launch(t.Context(), d, g, nil, in...)
	expect.OK(t, err)
	defer d.Free(out[0])
	return download[T](t, d, out[0])
}

// unary is the graph of f over one parameter.
func unary(dt dtype.T, shape []int, f func(x *graph.Node) *graph.Node) *graph.Graph {
	x := graph.NewParam(0, dt, shape)
	return graph.New([]*graph.Node{x}, []*graph.Node{f(x)})
}

func equal[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got[:min(len(got), 24)], want[:min(len(want), 24)])
	}
}

func TestRangesAndCopies(t *testing.T) {
	d := open(t, 0, config())
	x := upload(t, d, dtype.Uint8, []byte("abcdefghijkl"), 3, 4)
	reads := []device.Read{{Src: x, Offset: 3, Dst: make([]byte, 5)}, {Src: x, Offset: 11, Dst: make([]byte, 1)}, {Src: x, Offset: 12}}
	expect.OK(t, d.Download(t.Context(), reads))
	if got := string(reads[0].Dst) + string(reads[1].Dst); got != "defghl" || d.Stats(false).BytesDownloaded != 6 {
		t.Errorf("read %q; %+v", got, d.Stats(false))
	}

	// The path of plugins whose buffers have layouts of their own.
	opaque := &Device{client: &client{plugin: d.client.plugin}}
	part := make([]byte, 2)
	expect.OK(t, opaque.Download(t.Context(), []device.Read{{Src: x, Offset: 5, Dst: part}}))
	equal(t, "by way of the whole buffer", part, []byte("fg"))

	if len(d.client.devices) < 2 {
		return
	}
	second := open(t, 1, config())
	y, direct, err := second.CopyFrom(d, x)
	expect.OK(t, err)
	d.Free(x)
	if s := second.Stats(false); !direct || s.Uploads != 0 || s.BytesLive != 12 {
		t.Fatalf("direct: %v; %+v", direct, s)
	}
	g := unary(dtype.Uint8, []int{3, 4}, (*graph.Node).SwapLast)
	equal(t, "on the second device", evaluate[byte](t, second, g, y), []byte("aeibfjcgkdhl"))
}
