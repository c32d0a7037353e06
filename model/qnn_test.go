package model_test

import (
	"errors"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/model"
	"github.com/axle/axle/qnn"
)

func TestQNNContextBinary(t *testing.T) {
	d, path := devicetest.Open(t, "cpu"), qnntest.Path(t, "several.bin")
	m, err := model.Load(d, path)
	if err != nil {
		t.Fatal(err)
	}
	out, err := m.Run(t.Context(), qnntest.Inputs(t, devicetest.Open(t, "cpu:portable"), "several"))
	if err := errors.Join(err, m.Close()); err != nil || out["product"].Device() != d {
		t.Fatal(err)
	}
	qnntest.Match(t, "several", out)

	if _, err := model.Load(d, path, model.QNN(qnn.WithBackend(t.TempDir()))); !errors.Is(err, axle.ErrUnavailable) {
		t.Errorf("with no back end: %v", err)
	}
	if s := qnn.ReadStats(); s.Runtimes.Alive+s.Contexts.Alive+s.Graphs.Alive != 0 {
		t.Errorf("left alive: %+v", s)
	}
}
