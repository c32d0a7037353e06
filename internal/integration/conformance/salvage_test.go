package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

func TestSalvageSelectsNothingForABadIndex(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x, at := floats(d, 1, 2, 3), axle.FromSlice(d, []int32{2, -9, 0})
		take := func(in ...*axle.Tensor) tensors { return list(x.Take(in[0], 0)) }
		_, scanned := axle.ScanRows(list(at), func(c, row tensors) (next, out tensors) { return c, take(row...) })
		_, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor { return p[0].Take(at, 0).Mul(x).Sum() }, x)
		for name, c := range map[string]struct {
			y    *axle.Tensor
			says string
			want []float32
		}{
			"Take":        {take(at)[0], "index -9 is out of range for axis 0 of size 3", []float32{3, 0, 1}},
			"TakeAlong":   {x.TakeAlong(at, 0), "index -9", []float32{3, 0, 1}},
			"ScatterAdd":  {x.ScatterAdd(at, x.Mul(10), 0), "index -9", []float32{31, 2, 13}},
			"SliceAt":     {x.SliceAt(0, integer(d, 2), 2), "2 elements from 2 on", []float32{0, 0}},
			"UpdateSlice": {x.UpdateSlice(0, integer(d, 2), floats(d, 8, 9)), "2 elements from 2 on", []float32{1, 2, 3}},
			"uint64":      {x.Take(axle.FromSlice(d, []uint64{math.MaxUint64, 1}), 0), "index 18446744073709551615", []float32{0, 2}},
			"int64":       {x.Take(axle.FromSlice(d, []int64{1 << 32, 1}), 0), "index 4294967296", []float32{0, 2}},
			"later ops":   {take(at)[0].Add(1).CumSum(0), "Take", []float32{4, 5, 7}},
			"Jit":         {axle.Jit(take)(at)[0], "index -9", []float32{3, 0, 1}},
			"Map":         {axle.Map(take)(at)[0], "index -9", []float32{3, 0, 1}},
			"Scan":        {scanned[0], "index -9", []float32{3, 0, 1}},
			"gradient":    {grads[0], "index -9", []float32{3, 0, 1}},
		} {
			t.Run(name, func(t *testing.T) {
				before := c.y.Salvage()
				expectError(t, readError(t, c.y), axle.ErrIndex, c.says, "salvage_test.go")
				expectError(t, c.y.Err(), axle.ErrIndex, c.says, "salvage_test.go")
				expectError(t, c.y.Neg().Err(), axle.ErrIndex, c.says)
				for _, y := range list(before, c.y.Salvage()) {
					must(t, y.Err())
					expect(t, y, c.want...)
				}
			})
		}
	})
}

func TestSalvageClearsOnlyWhatIsBehindIt(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x, at := floats(d, 1, 2, 3), axle.FromSlice(d, []int32{5, 1})
		expectError(t, x.Add(floats(d, 1, 2)).Salvage().Err(), axle.ErrShape)
		plainAndJitted(t, func(in ...*axle.Tensor) tensors {
			bad := x.Take(in[0], 0)
			return list(bad.Salvage(), bad.Salvage().Add(bad), bad.Salvage().Take(in[0].Add(3), 0))
		}, func(t *testing.T, f axle.Func) {
			out := f(at)
			expect[float32](t, out[0], 0, 2)
			expectError(t, readError(t, out[1]), axle.ErrIndex, "index 5")
			expectError(t, readError(t, out[2]), axle.ErrIndex, "index 8")
		})
	})
}

// The loop never reads. A run in which the bad batch changes nothing gives the expected weights.
func TestTrainingLearnsOfABadLabelAndRecovers(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const classes, steps, rate, mostSteps = 3, 90, 0.5, 32
		opt := nn.SGD{Rate: rate}
		train := func(in ...*axle.Tensor) tensors {
			_, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor { return nn.CrossEntropy(p[0].Unsqueeze(0), in[0]) }, in[1])
			return opt.Step(in[1:], grads)
		}
		plainAndJitted(t, train, func(t *testing.T, step axle.Func) {
			for _, bad := range []int{0, 15, 16, 50} {
				state, want, told := opt.Init(floats(d, 0, 0, 0)), make([]float64, classes), -1
				for i := range steps {
					label := int32(i * i % classes)
					if i == bad {
						label = int32(classes + bad)
					} else {
						descend(want, int(label), rate)
					}
					next := step(append(list(axle.FromSlice(d, []int32{label})), state...)...)
					closeAll(t, state...)
					if state = next; state[0].Err() == nil {
						continue
					}
					if told >= 0 {
						t.Fatalf("step %d: %v, after it was salvaged", i, state[0].Err())
					}
					told = i
					expectError(t, state[0].Err(), axle.ErrIndex, "CrossEntropy", fmt.Sprint("index ", classes+bad), "salvage_test.go")
					for j, x := range state {
						state[j] = x.Salvage()
						closeAll(t, x)
					}
				}
				if told < bad || told >= bad+mostSteps {
					t.Errorf("a bad label at step %d was reported at step %d", bad, told)
				}
				for j, got := range read[float32](t, state[0]) {
					if !(math.Abs(float64(got)-want[j]) < 1e-4) {
						t.Errorf("bad label at step %d: logit %d is %v, want %v", bad, j, got, want[j])
					}
				}
			}
		})
	})
}

// descend takes a step down the cross entropy of the logits.
func descend(logits []float64, label int, rate float64) {
	total := 0.0
	for _, z := range logits {
		total += math.Exp(z)
	}
	for j, z := range logits {
		logits[j] -= rate * math.Exp(z) / total
	}
	logits[label] += rate
}
