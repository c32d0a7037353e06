package model

import (
	"path/filepath"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/tvmtest"
	"github.com/axle/axle/tensorio"
)

func TestTVMsCUDAOnAStandIn(t *testing.T) { tvmtest.OnStandIn(t, "^TestTVMOnAGPU$") }

func TestTVMOnAGPU(t *testing.T) {
	folder, cuda, cpu := tvmtest.OnGPU(t), devicetest.Open(t, "cuda"), devicetest.Open(t, "cpu")
	image := expect.Must(tensorio.Load(cpu, filepath.Join(folder, "network.in.npz")))["image"]
	want := expect.Must(tensorio.Load(cpu, filepath.Join(folder, "network.out.npz")))
	for _, name := range []string{"network_cuda.so", "network.so"} {
		for _, d := range []*axle.Device{cuda, cpu} {
			m := tvmFolder(folder).load(t, d, name)
			expect.Same(t, m.Info().Engine, map[string]string{"network_cuda.so": "tvm:cuda", "network.so": "tvm:cpu"}[name])
			for _, x := range []*axle.Tensor{image.To(cuda), image} {
				expect.OK(t, axle.Eval(t.Context(), x))
				cuda.ResetStats()
				out := expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"image": x}))
				if s := cuda.Stats(); name == "network_cuda.so" && s.Uploads+s.Downloads > 0 {
					t.Errorf("%d uploads and %d downloads", s.Uploads, s.Downloads)
				}
				for name, y := range want {
					expect.Same(t, out[name].Device() == d, true)
					tvmtest.Near(t, devicetest.Read[float32](t, out[name]), devicetest.Read[float32](t, y))
				}
			}
		}
	}

	add := tvmFolder(folder).load(t, cuda, "add_cuda.so", KernelOutputs(Spec{DType: axle.Float32, Shape: []int{3}}))
	x := axle.FromSlice(cuda, []float32{1, 2, 3})
	out := expect.Must(add.Run(t.Context(), map[string]*axle.Tensor{"arg0": x, "arg1": x}))
	expect.Same(t, devicetest.Read[float32](t, out["out0"]), []float32{2, 4, 6})
}
