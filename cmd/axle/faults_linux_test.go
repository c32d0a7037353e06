package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/faulttest"
	"github.com/axle/axle/internal/testing/workload"
	"github.com/axle/axle/tensorio"
)

func TestInterruptedRunKeepsTheEarlierOutput(t *testing.T) {
	d, model := devicetest.Open(t, "cpu"), workload.ONNX(t)
	input := func(version int) string { return fmt.Sprint(model, version, ".npz") }
	for _, version := range []int{1, 2} {
		expect.OK(t, tensorio.Save(input(version), map[string]*axle.Tensor{"x": axle.Full(d, axle.Float32, version, 4, 16)}))
	}
	faulttest.Interrupt(t, func(folder string, version int) error {
		var messages strings.Builder
		args := []string{"run", model, "--device", "cpu", "-i", input(version), "-o", filepath.Join(folder, "out.npz")}
		if execute(t.Context(), args, &messages, &messages) != 0 {
			return errors.New(messages.String())
		}
		return nil
	})
}
