package pjrt

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/native"
)

// program is a graph. An executable is tied to the shapes of its arguments and to which of them it may
// overwrite, and only a launch knows those, so that is where compiling happens.
type program struct {
	device  *Device
	module  *stablehlo.Module
	hoisted []bool
	tables  []*buffer

	mu       sync.Mutex
	variants map[string]*executable
}

const (
	// Copying a buffer below this size costs less than compiling a variant that does not.
	minDonation = 64 << 10
	// Past this many variants, a program stops making more for the sake of donation.
	maxVariants = 8
)

// Compile translates a graph.
func (d *Device) Compile(_ context.Context, g *graph.Graph) (device.Program, error) {
	m, err := stablehlo.Emit(g, stablehlo.Options{
		RacingScatter: !d.onHost(), WideDots: d.client.gpu, MovesBFloat16: d.client.gpu,
		Stoppable: d.raiser() != nil, QueuedSteps: d.client.gpu,
	})
	if err != nil {
		return nil, err
	}
	p := &program{device: d, module: m, hoisted: d.hoist(m), variants: map[string]*executable{}}
	tables := m.Tables(p.hoisted)
	if m.Stoppable {
		// This one is never set. A launch that can be cancelled brings its own.
		tables = append(tables, stablehlo.Table{Type: stablehlo.Stop, Data: make([]byte, stablehlo.Stop.Bytes())})
	}
	for _, table := range tables {
		b, err := d.upload(table.Type, table.Data)
		if err != nil {
			p.Release()
			return nil, err
		}
		p.tables = append(p.tables, b)
	}
	return p, nil
}

// family is the graphs that differ only in their scalars.
type family struct {
	first   []stablehlo.Scalar
	varying []bool
}

// hoist chooses the scalars that are passed as data, so that another value needs no other executable.
// An integer is worth knowing to the compiler, as a divisor, a shift or a loop's bound, so it stays until it
// has been seen to change. Fragile ones always go, or results would depend on what ran before.
func (d *Device) hoist(m *stablehlo.Module) []bool {
	key := sha256.Sum256([]byte(m.Body))
	d.cacheMu.Lock()
	defer d.cacheMu.Unlock()
	f, ok := d.families.Get(key)
	if !ok || len(f.first) != len(m.Scalars) {
		f = &family{m.Scalars, make([]bool, len(m.Scalars))}
		d.families.Put(key, f)
	}
	for i, s := range m.Scalars {
		f.varying[i] = f.varying[i] || s != f.first[i] || s.Fragile
	}
	return slices.Clone(f.varying)
}

// Release frees what the cache does not hold.
func (p *program) Release() {
	p.device.drop(p.tables...)
	for _, e := range p.variants {
		p.device.unref(e)
	}
}

// variant returns the executable for these inputs, and the bytes that it takes over from them.
func (p *program) variant(ctx context.Context, in []*buffer, spare []bool) (e *executable, donated int64, err error) {
	m := p.module
	shapes, donors := make([]byte, 0, 64), make([]byte, 0, 64)
	var donate []bool
	for i, b := range in {
		if !slices.Equal(b.Shape, m.Params[i].Shape) {
			shapes = binary.AppendUvarint(binary.AppendUvarint(shapes, uint64(i+1)), uint64(len(b.Shape)))
			for _, size := range b.Shape {
				shapes = binary.AppendUvarint(shapes, uint64(size))
			}
		}
		if spare != nil && spare[i] && p.fits(b, i) {
			if donate == nil {
				donate = make([]bool, len(in))
			}
			donate[i], donated = true, donated+int64(b.Bytes())
			donors = binary.AppendUvarint(append(donors, 0), uint64(i))
		}
	}
	key := append(shapes, donors...)
	p.mu.Lock()
	if len(p.variants) >= maxVariants && p.variants[string(key)] == nil {
		key, donate, donated = shapes, nil, 0
	}
	e = p.variants[string(key)]
	p.mu.Unlock()
	if e != nil {
		return e, donated, nil
	}

	v := stablehlo.Variant{Hoisted: p.hoisted, Donated: donate}
	for _, b := range in {
		v.Shapes = append(v.Shapes, b.Shape)
	}
	text := m.Text(v)
	if os.Getenv("AXLE_DEBUG") != "" {
		fmt.Fprint(os.Stderr, text)
	}
	// What a cancelled caller leaves behind is in the device's cache for the next.
	d := p.device
	if e, err = native.Abandonable(ctx, d.background.Go, func() (*executable, error) { return d.executable([]byte(text), true) }, d.unref); err != nil {
		return nil, 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.variants[string(key)]; first != nil {
		d.unref(e)
		return first, donated, nil
	}
	p.variants[string(key)] = e
	return e, donated, nil
}

// fits reports whether b, as input i, can become the result that it is paired with.
func (p *program) fits(b *buffer, i int) bool {
	result := p.module.Reuses[i]
	if result < 0 || b.Bytes() < minDonation || !slices.Equal(b.Shape, p.module.Results[result].Shape) {
		return false
	}
	p.device.memory.Lock()
	defer p.device.memory.Unlock()
	return b.users == 2 && b.loans == 0 && b.release == nil // the users are its tensor, and one place among these inputs
}

// Launch runs a compiled graph or a Module. A donated input stays the caller's to free, as an empty shell.
func (d *Device) Launch(ctx context.Context, prog device.Program, in []device.Buffer, spare []bool, out []device.Buffer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if m, ok := prog.(*Module); ok {
		return m.launch(ctx, in, out)
	}
	p := prog.(*program)
	args := d.borrow(in, len(p.tables))
	defer d.drop(args...)
	abandon := p.module.Loops && ctx.Done() != nil
	if abandon {
		spare = nil // the inputs must outlast a cancelled launch
	}
	e, donated, err := p.variant(ctx, args, spare)
	if err != nil {
		return err
	}
	r := run{executable: e, args: append(args, p.tables...), results: p.module.Results}
	return d.produce(r.results, e.scratch-donated, out, func() ([]*buffer, error) {
		switch {
		case abandon && p.module.Stoppable:
			return d.executeStoppable(ctx, r)
		case abandon:
			return d.executeLoops(ctx, r, d.execute)
		}
		return d.execute(r)
	})
}

// produce stores what work returns in out, if there is room for tensors of those types and for scratch.
func (d *Device) produce(types []stablehlo.Type, scratch int64, out []device.Buffer, work func() ([]*buffer, error)) error {
	var bytes int64
	for _, t := range types {
		bytes += int64(t.Bytes())
	}
	if err := d.reserve(len(types), bytes, scratch); err != nil {
		return err
	}
	results, err := work()
	if err != nil {
		d.unreserve(len(types), bytes)
		return err
	}
	for i, b := range results {
		out[i] = &tensor{b}
	}
	return nil
}
