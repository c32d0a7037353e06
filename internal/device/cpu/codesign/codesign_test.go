package codesign

import (
	"encoding/binary"
	"syscall"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
)

// kernel answers as xnu's csops does, for a process with those flags and, unless it is empty, that property list.
func kernel(flags uint32, plist string) Query {
	return func(op int, result []byte) error {
		switch {
		case op == 0:
			binary.NativeEndian.PutUint32(result, flags)
		case op != 7:
			return syscall.EINVAL
		case plist != "":
			binary.BigEndian.PutUint32(result[4:], uint32(8+len(plist)))
			if len(result) < 8+len(plist) {
				return syscall.ERANGE
			}
			binary.BigEndian.PutUint32(result, 0xfade7171)
			copy(result[8:], plist)
		}
		return nil
	}
}

func plist(items string) string {
	return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	` + items + `
</dict>
</plist>
`
}

func TestCheck(t *testing.T) {
	const (
		linkerSigned = 0x20020201 // signed, by the linker, killed if invalid, valid
		enforced     = linkerSigned | 0x1000
		hardened     = 0x20011301 // signed, hardened, enforced, killed if invalid, hard, valid

		jit         = "<key>com.apple.security.cs.allow-jit</key>"
		unsigned    = "<key>com.apple.security.cs.allow-unsigned-executable-memory</key>"
		unprotected = "<key>com.apple.security.cs.disable-executable-page-protection</key>"
		advice      = "sign it with the entitlement com.apple.security.cs.allow-unsigned-executable-memory"
	)
	failing := func(failed int) Query {
		return func(op int, result []byte) error {
			if op == failed {
				return syscall.EPERM
			}
			return kernel(hardened, plist(unsigned+"<true/>"))(op, result)
		}
	}
	for name, c := range map[string]struct {
		csops   Query
		refusal string
	}{
		"not signed":             {kernel(0, ""), ""},
		"as Go's linker signs":   {kernel(linkerSigned, ""), ""},
		"enforced, not hardened": {kernel(enforced, plist(unsigned+"<true/>")), "enforces"},
		"no entitlements":        {kernel(hardened, ""), advice},
		"only MAP_JIT":           {kernel(hardened, plist(jit+"<true/>")), advice},
		"unsigned memory":        {kernel(hardened, plist("<key>a</key><array><string>b</string></array>"+unsigned+"\n\t<true/>")), ""},
		"no page protection":     {kernel(hardened, plist(unprotected+"<true></true>")), ""},
		"set to false":           {kernel(hardened, plist(unsigned+"<false/>"+jit+"<true/>")), advice},
		"in a comment":           {kernel(hardened, plist("<!-- "+unsigned+"<true/> -->")), advice},
		"inside another":         {kernel(hardened, plist("<key>a</key><dict>"+unsigned+"<true/></dict>")), advice},
		"a key with no value":    {kernel(hardened, plist(unsigned)), advice},
		"cut short":              {kernel(hardened, "<plist><dict>"+unsigned+"<true/>"), "cannot be read"},
		"status refused":         {failing(0), "does not say"},
		"entitlements refused":   {failing(7), "cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.refusal == "" {
				expect.OK(t, Check(c.csops))
			} else {
				expect.Error(t, Check(c.csops), nil, c.refusal)
			}
		})
	}
}
