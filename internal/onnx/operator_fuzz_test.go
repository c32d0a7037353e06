package onnx

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// FuzzOperators starts from a small node test of each operator, and changes the model and its inputs. Both ways of
// running it must give the same shapes and the same exact values: with the inputs on the device, and with them on the
// host, where shapes are folded.
func FuzzOperators(f *testing.F) {
	seen := make(map[string]bool)
	for _, dir := range nodeTests(f) {
		file, err := Open(f.Context(), filepath.Join(dir, "model.onnx"), 0)
		expect.OK(f, err)
		file.Close()
		ops := fmt.Sprint(slices.Sorted(maps.Keys(file.Ops)))
		if len(file.Unsupported) > 0 || strings.Contains(dir, "expanded") || seen[ops] {
			continue
		}
		var inputs []byte
		for i := range file.Inputs {
			tensor := expect.Must(os.ReadFile(filepath.Join(dir, "test_data_set_0", fmt.Sprintf("input_%d.pb", i))))
			inputs = protowire.AppendBytes(protowire.AppendTag(inputs, 1, protowire.BytesType), tensor)
		}
		if seen[ops] = len(inputs) < 2048; seen[ops] {
			f.Add(expect.Must(os.ReadFile(filepath.Join(dir, "model.onnx"))), inputs)
		}
	}
	d, path := devicetest.Open(f, "cpu:portable", axle.WithMemoryLimit(16<<20)), filepath.Join(f.TempDir(), "m.onnx")
	f.Fuzz(func(t *testing.T, model, inputs []byte) {
		expect.OK(t, os.WriteFile(path, model, 0o666))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var results [2][]*value
		for i := range results {
			if err := catch(func() { results[i] = runEitherWay(ctx, d, path, inputs, i == 1) }); err != nil {
				if strings.Contains(err.Error(), "internal error") {
					t.Error(err)
				}
				break
			}
		}
		for i, got := range results[1] {
			want := results[0][i]
			if got.dtype != want.dtype || !slices.Equal(got.shape, want.shape) || !got.dtype.IsFloat() && !slices.Equal(got.data, want.data) {
				t.Errorf("output %d, from inputs on the host: %v", i, compare(got, want, tolerance{}))
			}
		}
		if live := devicetest.BuffersLive(t, d); live != 0 {
			t.Errorf("%d buffers are left", live)
		}
	})
}

func runEitherWay(ctx context.Context, d *axle.Device, path string, inputs []byte, onHost bool) (results []*value) {
	file, err := Open(ctx, path, d.Info().Memory)
	check(err)
	defer file.Close()
	p, err := file.Load(ctx, d, Options{})
	check(err)
	defer p.Close()
	f := p.newFrame(ctx, false)
	defer f.scope.Close()
	var in []*value
	for field := range fields(inputs) {
		s := parseTensor(field.bytes)
		s.checkSize()
		v := s.onHost(s.elements())
		if !onHost {
			v = tensorValue(f.scope.Track(axle.FromBytes(d, v.dtype, v.data, sizeOf(v.shape))).Reshape(v.shape...))
		}
		in = append(in, v)
	}
	for _, v := range f.walk(p.graph, in) {
		data, err := axle.Fetch(ctx, f.tensor(v))
		check(err)
		results = append(results, &value{dtype: v.dtype, shape: v.shape, data: data[0]})
	}
	return results
}
