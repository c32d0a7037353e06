package device

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/multicore"
)

// program is a loaded plan.
type program struct {
	device          *planned
	slots           []plan.Slot
	inputs, outputs int
	control         int
	maxPace         int
	pace            atomic.Int32 // for the next time slice; zero until one has been timed
	code            []*compiled

	steady      pass  // what every launch does
	withPrepack *pass // that and the prepacking steps; nil if there are none

	// The launch that runs withPrepack holds prepackLock, and then publishes the results in prepacked.
	prepackLock  chan struct{} // a mutex whose wait can be cancelled
	prepacked    atomic.Pointer[prepackedSlots]
	prepackSteps []plan.Step
	prepackKeys  map[int]contentKey // by slot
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

// load makes room if it must, since code and tables take device memory too.
func (d *planned) load(ctx context.Context, pl *plan.Plan) (Program, error) {
	p, err := d.tryLoad(ctx, pl)
	if errors.Is(err, fault.ErrOutOfMemory) {
		d.Trim()
		return d.tryLoad(ctx, pl)
	}
	return p, err
}

func (d *planned) tryLoad(ctx context.Context, pl *plan.Plan) (Program, error) {
	code, err := d.kernels.acquire(ctx, pl.Steps)
	if err != nil {
		return nil, err
	}
	p := &program{
		device:  d,
		slots:   pl.Slots,
		inputs:  pl.Inputs,
		outputs: pl.Outputs,
		control: pl.Control,
		maxPace: pl.MaxPace,
		code:    code,
	}
	p.steady, err = p.prepare(pl.Steps, false)
	p.prepackSteps = slices.DeleteFunc(slices.Clone(pl.Steps), func(s plan.Step) bool { return !s.Const })
	if err == nil && len(p.prepackSteps) > 0 {
		p.withPrepack = new(pass)
		p.prepackLock = make(chan struct{}, 1)
		*p.withPrepack, err = p.prepare(pl.Steps, true)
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

func (p *program) prepare(all []plan.Step, withPrepack bool) (pass, error) {
	var (
		result pass
		steps  []plan.Step
		code   []Code
	)
	sizes := make([]int, len(p.slots))
	for i, s := range all {
		if s.Const && !withPrepack {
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
	if p.device.info.GPU {
		plan.SetLevels(steps, p.slots)
	}
	replay, err := p.device.backend.Prepare(steps, code, sizes)
	if err != nil {
		return result, err
	}
	e, ok := replay.(Estimator)
	result.replay = replay
	result.long = ok && e.Estimate() > longRun
	p.offerTemps(&result)
	return result, nil
}

const (
	longRun = 200 * time.Millisecond
	// mostProvided bounds the temporaries that a run may have from its backend, where no Stats count them.
	mostProvided = 256 << 10
)

// offerTemps lets the backend provide a pass's small temporaries, in place of the pool.
func (p *program) offerTemps(pass *pass) {
	provider, ok := pass.replay.(Provider)
	// Time-sliced work keeps its state in its temporaries from one run to the next.
	if !ok || p.device.pool.strict || p.control != 0 {
		return
	}
	var prepacked, provided []int
	bytes := 0
	for _, slot := range pass.temps {
		if s := p.slots[slot]; s.Const {
			prepacked = append(prepacked, slot)
		} else {
			provided = append(provided, slot)
			bytes += s.Bytes
		}
	}
	if bytes <= mostProvided && provider.Provide(provided) {
		pass.temps = prepacked
	}
}

func (p *program) Brief() bool { return p.control == 0 && !p.steady.long }

func (p *program) Release() {
	d := p.device
	d.mu.Lock()
	delete(d.programs, p)
	d.mu.Unlock()
	for _, s := range []*pass{&p.steady, p.withPrepack} {
		if s != nil && s.replay != nil {
			s.replay.Release()
		}
	}
	releaseAll(p.code)
	p.dropPrepacked()
}

// choosePass returns the pass to run. If that is p.withPrepack, the caller holds p.prepackLock. Otherwise it also
// returns the prepacked slots, if there are any, with a reference that the caller must release.
func (p *program) choosePass(ctx context.Context, in []Buffer) (*pass, *prepackedSlots, *multicore.Ref, error) {
	if p.withPrepack == nil {
		return &p.steady, nil, nil, nil
	}
	for {
		if prepacked := p.prepacked.Load(); prepacked != nil {
			if ref := prepacked.users.Acquire(); ref != nil {
				return &p.steady, prepacked, ref, nil
			}
		}
		select {
		case p.prepackLock <- struct{}{}:
		case <-ctx.Done():
			return nil, nil, nil, ctx.Err()
		}
		if p.prepacked.Load() == nil {
			p.prepackKeys = p.contentKeys(in)
			if !p.publishPrepacked(nil) {
				return p.withPrepack, nil, nil, nil
			}
		}
		<-p.prepackLock
	}
}
