package pjrt

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/pjrt/stablehlo"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// Module is a program that axle did not write. It is a device.Program, whose packed arguments and results
// are launched with one element in each byte: see Stored.
type Module struct {
	Params, Results []stablehlo.Type

	device     *Device
	executable *executable
	loops      bool
	everyParam []int64
	stored     []stablehlo.Type // of the results
}

// Stored returns the dtype in which a Module's launch takes or gives dt.
func Stored(dt dtype.T) dtype.T {
	switch {
	case !dt.IsPacked():
		return dt
	case dt.IsSigned():
		return dtype.Int8
	}
	return dtype.Uint8
}

// CompileModule compiles StableHLO text or bytecode.
func (d *Device) CompileModule(code []byte) (*Module, error) {
	if len(code) == 0 {
		return nil, errors.New("the module is empty")
	}
	// XLA ends the process over some signatures that it cannot run, so those that can be read are checked first.
	params, results, err := stablehlo.Signature(code)
	if err != nil && !errors.Is(err, stablehlo.ErrNoSignature) {
		return nil, err
	}
	for _, t := range slices.Concat(params, results) {
		if slices.Contains(t.Shape, stablehlo.Free) {
			return nil, errFreeSize
		}
	}
	e, err := d.executable(code, false)
	if err != nil {
		return nil, err
	}
	return d.module(e, code)
}

var errFreeSize = fault.New(fault.ErrUnsupported, "the module leaves a size open, and PJRT compiles only fixed shapes; export it for the shapes you need")

// module takes over e, which was made from source.
func (d *Device) module(e *executable, source []byte) (*Module, error) {
	// Every form of a module names its operations, and a wrong guess costs only a goroutine.
	m := &Module{device: d, executable: e, loops: bytes.Contains(source, []byte("while"))}
	var err error
	if m.Params, m.Results, err = d.signature(e); err != nil {
		m.Release()
		return nil, err
	}
	for i := range m.Params {
		m.everyParam = append(m.everyParam, int64(i))
	}
	for _, t := range m.Results {
		m.stored = append(m.stored, stablehlo.Type{DType: Stored(t.DType), Shape: t.Shape})
	}
	return m, nil
}

// Release frees what the cache does not hold.
func (m *Module) Release() { m.device.unref(m.executable) }

func (m *Module) launch(ctx context.Context, in, out []device.Buffer) error {
	d := m.device
	given := d.borrow(in, 0)
	defer d.drop(given...)
	return d.produce(m.stored, m.executable.scratch, out, func() (results []*buffer, err error) {
		args, made, err := d.convert(given, m.Params)
		if err != nil {
			return nil, err
		}
		defer d.drop(made...)
		for i, b := range args {
			// A weight that was reshaped is then copied once, and not in every run.
			if b != given[i] && b.DType == given[i].DType {
				d.replace(in[i].(*tensor), b)
			}
		}
		// Tensors are immutable, whatever the module offers to overwrite.
		r := run{executable: m.executable, args: args, keep: m.everyParam, results: m.Results}
		if m.loops && ctx.Done() != nil {
			results, err = d.executeLoops(ctx, r, d.execute)
		} else {
			results, err = d.execute(r)
		}
		if err != nil {
			return nil, err
		}
		stored, _, err := d.convert(results, m.stored)
		for i, b := range results {
			if err != nil || stored[i] != b {
				d.drop(b)
			}
		}
		return stored, err
	})
}

// convert returns bufs with the given types, copying those that have another. made lists the copies.
func (d *Device) convert(bufs []*buffer, types []stablehlo.Type) (converted, made []*buffer, err error) {
	converted = bufs
	for i, b := range bufs {
		if b.DType == types[i].DType && slices.Equal(b.Shape, types[i].Shape) {
			continue
		}
		var copies []*buffer
		e, err := d.executable([]byte(stablehlo.Conversion(b.Type, types[i])), true)
		if err == nil {
			copies, err = d.execute(run{executable: e, args: bufs[i : i+1], results: types[i : i+1]})
			d.unref(e)
		}
		if err != nil {
			d.drop(made...)
			return nil, nil, err
		}
		if made == nil {
			converted = slices.Clone(bufs)
		}
		converted[i], made = copies[0], append(made, copies[0])
	}
	return converted, made, nil
}

// A saved executable is savedMagic, a line that says what made it, a checksum of the rest, and
// the plugin's bytes. XLA trusts those bytes, and may crash on damaged or foreign ones.
const savedMagic = "axle PJRT executable\n"

// SavedPlatform returns the platform that a saved executable is for, given its start, or "" if it is none.
func SavedPlatform(head []byte) string {
	rest, ok := bytes.CutPrefix(head, []byte(savedMagic))
	if platform, _, found := bytes.Cut(rest, []byte(" ")); ok && found {
		return string(platform)
	}
	return ""
}

func (d *Device) maker() string {
	return strings.Join(strings.Fields(fmt.Sprint(d.client.platform, " ", d.info.Driver, " for ", d.info.Name)), " ")
}

// Save returns the executable in a form that LoadModule reads.
func (m *Module) Save() ([]byte, error) {
	data, err := m.device.serialize(m.executable)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(data)
	return slices.Concat([]byte(savedMagic+m.device.maker()+"\n"), sum[:], data), nil
}

// LoadModule loads what Save returned with the same plugin on the same kind of device.
func (d *Device) LoadModule(saved []byte) (*Module, error) {
	rest, ok := bytes.CutPrefix(saved, []byte(savedMagic))
	if !ok {
		return nil, errors.New("the data is not a serialised executable")
	}
	maker, rest, _ := bytes.Cut(rest, []byte("\n"))
	if len(rest) < sha256.Size || digest(rest) != sha256.Sum256(rest[sha256.Size:]) {
		return nil, errors.New("the serialised executable is cut short or damaged")
	}
	if string(maker) != d.maker() {
		return nil, fault.New(fault.ErrUnsupported, "the executable was made by %.200q, and this is %q; compile its module again", maker, d.maker())
	}
	e, err := d.deserialize(rest[sha256.Size:])
	if err != nil {
		return nil, err
	}
	e.saved = bytes.Clone(rest[sha256.Size:])
	return d.module(e, rest)
}
