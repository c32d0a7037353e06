package qnnapi

import (
	"unsafe"

	"github.com/axle/axle/internal/fault"
)

// Power is a vote on the NPU's clocks. The driver grants the highest of all the votes.
type Power struct {
	Corner       uint32 // the voltage of core and bus
	Scaling      bool   // whether the driver may adjust the clocks to the load
	SleepLatency uint32 // the longest time to wake, in microseconds
}

// Voltage corners, from the slowest.
const (
	CornerSVS     = 0x40
	CornerNomPlus = 0x70
	CornerTurbo   = 0x80
	CornerMax     = 0xa0
)

// vote casts a vote that stands until the back end is freed.
func (b *Backend) vote(p Power) error {
	if b.lib.backendID != htpID {
		return fault.New(fault.ErrUnsupported, "only HTP has performance modes, and %s is another back end", b.Path)
	}
	var infra *htpInfrastructure
	if err := b.lib.call(deviceGetInfrastructure, uintptr(unsafe.Pointer(&infra))); err != nil {
		return err
	}
	if infra == nil || infra.kind != 0 {
		return fault.New(fault.ErrUnsupported, "%s has no control of its clocks", b.Path)
	}
	t := &table{path: b.Path, slots: infra.table[:], log: b.lib.log}
	const dcvsV3, performanceMode = 1, 0x10
	at := corners{1, p.Corner, p.Corner, p.Corner}
	config := &powerConfig{
		option: dcvsV3, setScaling: 1, mode: performanceMode,
		setSleepLatency: 1, sleepLatency: p.SleepLatency, bus: at, core: at,
	}
	if p.Scaling {
		config.scaling = 1
	}
	if err := t.call(createPowerConfigID, 0, 0, uintptr(unsafe.Pointer(&config.id))); err != nil {
		return err
	}
	b.undo = append(b.undo, func() error { return t.call(destroyPowerConfigID, uintptr(config.id)) })
	return t.call(setPowerConfig, uintptr(config.id), uintptr(unsafe.Pointer(&[2]*powerConfig{config, nil})))
}
