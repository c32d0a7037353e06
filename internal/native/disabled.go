//go:build nonative || !(linux || darwin || windows) || !(amd64 || arm64)

package native

// Enabled reports whether this build can load shared libraries.
const Enabled = false

// Call cannot be reached in this build, where no library opens and so no C function has an address.
func Call(uintptr, ...uintptr) uintptr { panic(errDisabled) }

// Bind cannot be reached in this build, like Call.
func Bind(any, uintptr) { panic(errDisabled) }

// Callback returns a null pointer in this build.
func Callback(any) uintptr { return 0 }

func enterGuard()            {}
func leaveGuard()            {}
func floatControl() uint32   { return 0 }
func setFloatControl(uint32) {}

func dlopen(string, bool) (uintptr, error) { return 0, errDisabled }
func dlsym(uintptr, string) uintptr        { return 0 }
