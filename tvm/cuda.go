package tvm

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
)

// loadCUDABackend opens the part of the runtime that drives CUDA. That needs CUDA's own runtime, which NVIDIA's wheels
// keep where the system's loader does not look.
func loadCUDABackend(path string) error {
	_, err := native.Open(path, true)
	if err == nil {
		return nil
	}
	file, notELF := elf.Open(path)
	if notELF != nil {
		return err
	}
	defer file.Close()
	needed, _ := file.ImportedLibraries() // if they cannot be read, err stands
	at := slices.IndexFunc(needed, func(name string) bool { return strings.HasPrefix(name, "libcudart.") })
	if at < 0 {
		return err
	}
	if _, err := native.Open("libcuda.so.1", false); err != nil {
		return fmt.Errorf("TVM needs NVIDIA's driver: %w", err)
	}
	cudart := native.Search{
		What: "CUDA runtime", Python: []string{"nvidia/*/lib/" + needed[at]}, Names: needed[at : at+1],
		Install: `install it with "pip install nvidia-cuda-runtime"`,
	}
	if _, err := cudart.Load(); err != nil {
		return err
	}
	_, err = native.Open(path, true)
	return err
}

// findCUDA learns what the runtime has for CUDA, once every part of it is loaded.
func (h *host) findCUDA() {
	h.getStream = h.Symbol("TVMFFIEnvGetStream")
	if _, err := h.builtinHandle("device_api.cuda"); err == nil {
		h.noCUDA = nil
	} else if h.noCUDA == nil {
		h.noCUDA = fault.New(fault.ErrUnavailable, "%s was built without CUDA", h.Path)
	}
}

// explainCUDASource says what to do about a library whose kernels were left uncompiled.
func explainCUDASource(err error) error {
	const compiler = "tvm_callback_cuda_compile"
	if !strings.Contains(err.Error(), compiler+" to be registered") {
		return err
	}
	return fault.New(fault.ErrUnsupported, "its kernels are CUDA C++ source, as TVM leaves them on a machine with no GPU; "+
		"build it on one that has, or give tvm.Register a compiler named %s", compiler)
}
