package device

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/multicore"
)

// program is a loaded plan.
type program struct {
	device          *planned
	slots           []plan.Slot
	inputs, outputs int
	control         int
	mostPace        int
	code            []*compiled

	steady pass  // what every launch does
	first  *pass // that and the Once steps; nil if there are none

	// The launch that runs first holds turn, and then publishes the Kept slots.
	turn   chan struct{}
	kept   atomic.Pointer[keptSlots]
	once   []plan.Step
	keptAs map[int]recipe // by slot
}

// pass is a prepared selection of a plan's steps.
type pass struct {
	replay   Replay // nil if there is nothing to do
	temps    []int  // the slots it needs from the pool beyond the inputs and outputs
	launches int64
	long     bool   // a caller might want to cancel it
	work     []Work // by step
}

func (d *planned) Load(pl *plan.Plan) (Program, error) { return d.load(context.Background(), pl) }

func (d *planned) load(ctx context.Context, pl *plan.Plan) (Program, error) {
	code, err := d.kernels.acquire(ctx, pl.Steps)
	if err != nil {
		return nil, err
	}
	p := &program{device: d, slots: pl.Slots, inputs: pl.Inputs, outputs: pl.Outputs, control: pl.Control, mostPace: pl.MostPace, code: code}
	p.steady, err = p.prepare(pl.Steps, false)
	p.once = slices.DeleteFunc(slices.Clone(pl.Steps), func(s plan.Step) bool { return !s.Once })
	if err == nil && len(p.once) > 0 {
		p.first, p.turn = new(pass), make(chan struct{}, 1)
		*p.first, err = p.prepare(pl.Steps, true)
	}
	if err != nil {
		p.Release()
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.programs[p] = struct{}{}
	return p, nil
}

func (p *program) prepare(all []plan.Step, once bool) (pass, error) {
	var (
		result pass
		steps  []plan.Step
		code   []Code
	)
	sizes := make([]int, len(p.slots))
	for i, s := range all {
		if s.Once && !once {
			continue
		}
		steps, code = append(steps, s), append(code, nil)
		result.work = append(result.work, workOf(s))
		if s.Kernel != nil {
			code[len(code)-1] = p.code[i].code
			result.launches++
		}
		for _, slot := range s.Buffers {
			sizes[slot] = p.slots[slot].Bytes
		}
	}
	for slot, size := range sizes {
		if slot >= p.inputs+p.outputs && size > 0 {
			result.temps = append(result.temps, slot)
		}
	}
	if len(steps) == 0 {
		return result, nil
	}
	replay, err := p.device.backend.Prepare(steps, code, sizes)
	if err != nil {
		return result, err
	}
	e, ok := replay.(Estimator)
	result.replay, result.long = replay, ok && e.Estimate() > longRun
	p.offerTemps(&result)
	return result, nil
}

const (
	longRun = 200 * time.Millisecond
	// mostProvided bounds the temporaries that a run may have from its backend, where no Stats count them.
	mostProvided = 256 << 10
)

func (p *program) offerTemps(pass *pass) {
	provider, ok := pass.replay.(Provider)
	if !ok || p.device.pool.strict || p.control != 0 { // work in slices keeps its state in them from one run to the next
		return
	}
	var kept, passing []int
	bytes := 0
	for _, slot := range pass.temps {
		if s := p.slots[slot]; s.Kept {
			kept = append(kept, slot)
		} else {
			passing, bytes = append(passing, slot), bytes+s.Bytes
		}
	}
	if bytes <= mostProvided && provider.Provide(passing) {
		pass.temps = kept
	}
}

func (p *program) Brief() bool { return p.control == 0 && !p.steady.long }

func (p *program) Release() {
	d := p.device
	d.mu.Lock()
	delete(d.programs, p)
	d.mu.Unlock()
	for _, s := range []*pass{&p.steady, p.first} {
		if s != nil && s.replay != nil {
			s.replay.Release()
		}
	}
	releaseAll(p.code)
	p.dropPrepacked()
}

// choose returns the pass to run. If that is p.first, the caller has the turn.
// Otherwise it has a use of the Kept slots, if there are any, and leaves by the door.
func (p *program) choose(ctx context.Context, in []Buffer) (*pass, *keptSlots, *multicore.Ref, error) {
	if p.first == nil {
		return &p.steady, nil, nil, nil
	}
	for {
		if kept := p.kept.Load(); kept != nil {
			if ref := kept.users.Acquire(); ref != nil {
				return &p.steady, kept, ref, nil
			}
		}
		select {
		case p.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, nil, nil, ctx.Err()
		}
		if p.kept.Load() == nil {
			if p.keptAs = p.recipes(in); !p.keep(nil) {
				return p.first, nil, nil, nil
			}
		}
		<-p.turn
	}
}
