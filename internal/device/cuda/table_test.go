package cuda

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cuda/cudatest"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

// addMapped is add for the fake driver, which finds x by a tensor map with the given offset and stride.
func addMapped(to, x, y int, offset, stride uint64) plan.Step {
	step := add(to, x, y)
	step.Kernel, step.Params = cudatest.Sum(2), []uint64{offset, cudatest.SumLanes, requestBytes / cudatest.SumLanes, stride}
	step.Kernel.Params = slices.Repeat([]dtype.T{dtype.Int64}, len(step.Params))
	step.Kernel.Maps = []kernel.TensorMap{{Source: 1, Offset: 0, Sizes: []int{1, 2}, Strides: []int{3}, Lines: 1}}
	return step
}

// The first run makes its launches one by one, and the others are a graph.
func TestTensorMapsFollowTheirBuffers(t *testing.T) {
	const offset = kernel.CopyBytes
	f := newFake(t)
	steps := []plan.Step{addMapped(2, 0, 1, offset, cudatest.SumLanes), add(3, 2, 2), addMapped(2, 3, 1, 0, cudatest.SumLanes)}
	replay := expect.Must(f.prepare(steps, 4, requestBytes))
	blocks, data := make([]device.Block, 4), make([][]byte, 4)
	for run, changed := range [][]int{{0, 1, 2, 3}, {0}, {3}, {1}, {}, {0, 3}} {
		for _, slot := range changed {
			data[slot] = noise(4*run+slot, offset+requestBytes)
			blocks[slot] = f.upload(data[slot])
		}
		expect.OK(t, f.Run(t.Context(), replay, blocks))
		want := make([]byte, requestBytes)
		for i := range want {
			want[i] = 2*data[0][offset+i] + 3*data[1][i]
		}
		if !bytes.Equal(f.download(blocks[2], requestBytes), want) {
			t.Errorf("run %d is wrong", run)
		}
	}
	calls := f.takeCalls()
	expect.Same(t, calls["cuGraphLaunch"], 5)
	expect.Same(t, calls["cuGraphExecKernelNodeSetParams_v2"], 3)
}

func TestARefusedTensorMapLeavesTheDeviceUsable(t *testing.T) {
	f := newFake(t)
	_, err := f.prepare([]plan.Step{addMapped(2, 0, 1, 0, cudatest.SumLanes+1)}, 3, requestBytes)
	if err == nil || !strings.Contains(err.Error(), "Strides:[33") {
		t.Errorf("got %v", err)
	}
	expect.Same(t, f.download(f.upload([]byte{7}), 1)[0], 7)
}

func TestAKernelStartsEarlyOnlyIfWhatItCopiesEarlyIsSettled(t *testing.T) {
	reader := addMapped(3, 0, 1, 0, cudatest.SumLanes)
	reader.Kernel.Body = append(reader.Kernel.Body, kernel.Instr{Op: kernel.CopyTile}, kernel.Instr{Op: kernel.AwaitLaunch})
	short := func(s plan.Step) task { return task{Step: s, early: true, short: true} }
	for name, c := range map[string]struct {
		before []task
		early  bool
	}{
		"first":                           {nil, false},
		"after the writer":                {[]task{{Step: add(0, 2, 2)}}, false},
		"after a copy that may not run":   {[]task{{Step: add(0, 2, 2)}, {Step: add(4, 2, 2), isCopy: true}}, false},
		"after one beside the writer":     {[]task{short(add(0, 2, 2)), short(add(4, 2, 2))}, false},
		"after the writer of a late read": {[]task{{Step: add(0, 2, 2)}, {Step: add(1, 2, 2)}}, true},
	} {
		var s segment
		for _, task := range append(c.before, task{Step: reader, early: true}) {
			task.code = new(code)
			s.add(task, 0)
		}
		if early := s.tasks[len(c.before)].early; early != c.early {
			t.Errorf("%s: early is %v", name, early)
		}
	}
}
