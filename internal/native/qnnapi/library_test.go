package qnnapi

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/need"
)

func TestNewestCompatibleInterfaceIsPicked(t *testing.T) {
	offered := []*version{{1, 90, 0}, {2, 14, 0}, {2, 40, 0}, {2, 27, 0}, {3, 99, 0}}
	self := func(v *version) version { return *v }
	if got, err := newestOf("lib", offered, 2, self); got != offered[2] {
		t.Errorf("picked %v: %v", got, err)
	}
	_, err := newestOf("lib", offered[4:], 2, self)
	if !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), "[3.99.0], and axle needs 2.x") {
		t.Error(err)
	}
}

func TestEmptySlots(t *testing.T) {
	file, err := loadBackend("htp")
	if err != nil {
		need.Missing(t, "qnn", err.Error())
	}
	whole, err := libraryOf(file)
	if err != nil {
		t.Fatal(err)
	}
	without := func(f function) (*Backend, error) {
		lib := &library{table: whole.table, backendID: whole.backendID}
		lib.slots = slices.Clone(lib.slots)
		lib.slots[f.slot] = 0
		return lib.open(file.Path, Config{Power: &Power{Corner: CornerTurbo}})
	}
	for _, f := range []function{backendCreate, deviceGetInfrastructure} {
		if _, err := without(f); !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), f.name) {
			t.Errorf("without %s: %v", f.name, err)
		}
	}
	for _, f := range []function{deviceCreate, backendGetBuildID} {
		b, err := without(f)
		if err != nil || b.HasDevice != (f != deviceCreate) || b.Free() != nil {
			t.Errorf("without %s: %+v, %v", f.name, b, err)
		}
	}

	system, err := OpenSystem("", file.Path)
	if err != nil {
		t.Fatal(err)
	}
	system.slots[systemContextGetMetaData.slot] = 0
	_, err = system.Describe(make([]byte, 4096))
	if e, ok := errors.AsType[*Error](err); !ok || e.Function != systemContextGetBinaryInfo.name {
		t.Errorf("the older function did not stand in: %v", err)
	}
}

func TestCodesThatTheEmulatorNeverGives(t *testing.T) {
	for _, c := range []struct {
		result uintptr
		kind   error
		words  string
	}{
		{14001, fault.ErrUnavailable, "14001 (QNN_DEVICE_ERROR_INVALID_CONFIG): the NPU's own library"},
		{7<<16 | 1008, fault.ErrUnavailable, "ADSP_LIBRARY_PATH"},
		{1002, fault.ErrOutOfMemory, "MEM_ALLOC"},
		{1007, fault.ErrDeviceLost, "restarted"},
		{1001, nil, "failed with error 1001"},
	} {
		err := check(deviceCreate, c.result, nil)
		if errors.Unwrap(err) != c.kind || !strings.Contains(err.Error(), c.words) { //nolint:errorlint // nil is one of the kinds
			t.Errorf("%#x: %v", c.result, err)
		}
	}
}
