// Package codesign decides whether macOS lets a process run the code that it generates.
//
// Trying is no way to find out. Where signatures are enforced, mprotect makes an unsigned page executable without
// complaint, and the kernel kills the process at the first instruction there (xnu's vm_fault_cs_check_violation).
package codesign

import (
	"encoding/binary"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"syscall"
)

// From xnu's bsd/sys/codesign.h and osfmk/kern/cs_blobs.h.
const (
	opStatus       = 0 // CS_OPS_STATUS
	opEntitlements = 7 // CS_OPS_ENTITLEMENTS_BLOB

	flagEnforcement = 0x1000  // CS_ENFORCEMENT
	flagRuntime     = 0x10000 // CS_RUNTIME: the hardened runtime

	blobHeader = 8 // a magic number and the length of the whole, both big-endian
)

// sufficient lists the entitlements that let a hardened process run ordinary pages. com.apple.security.cs.allow-jit is not
// one: it covers only pages mapped with MAP_JIT, which on Apple's processors cannot be sealed with mprotect.
var sufficient = []string{
	"com.apple.security.cs.allow-unsigned-executable-memory",
	"com.apple.security.cs.disable-executable-page-protection",
}

// Query is the system call csops for this process.
type Query func(op int, result []byte) error

// Check returns why the process must not run unsigned code, or nil. What it cannot find out counts against.
func Check(csops Query) error {
	var status [4]byte
	if err := csops(opStatus, status[:]); err != nil {
		return fmt.Errorf("macOS does not say whether it enforces the program's signature: %w", err)
	}
	flags := binary.NativeEndian.Uint32(status[:])
	if flags&flagRuntime == 0 {
		if flags&flagEnforcement != 0 {
			return errors.New("the system enforces the program's signature on all its code")
		}
		return nil
	}
	granted, err := entitlements(csops)
	if err != nil {
		return fmt.Errorf("the program has macOS's hardened runtime, and its entitlements cannot be read: %w", err)
	}
	if !slices.ContainsFunc(granted, func(name string) bool { return slices.Contains(sufficient, name) }) {
		return fmt.Errorf("the program has macOS's hardened runtime; sign it with the entitlement %s", sufficient[0])
	}
	return nil
}

// entitlements returns the names of those that are true.
func entitlements(csops Query) (granted []string, err error) {
	// A buffer that is too short gets the length that is needed. With no entitlements, it is left as it is.
	blob := make([]byte, blobHeader)
	err = csops(opEntitlements, blob)
	if errors.Is(err, syscall.ERANGE) {
		blob = make([]byte, max(binary.BigEndian.Uint32(blob[4:]), blobHeader))
		err = csops(opEntitlements, blob)
	}
	if err != nil || len(blob) == blobHeader {
		return nil, err
	}
	var plist struct {
		Dict struct {
			Items []struct { // each key, and then its value
				XMLName xml.Name
				Text    string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"dict"`
	}
	if err := xml.Unmarshal(blob[blobHeader:], &plist); err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(plist.Dict.Items, 2) {
		if len(pair) == 2 && pair[1].XMLName.Local == "true" {
			granted = append(granted, pair[0].Text)
		}
	}
	return granted, nil
}
