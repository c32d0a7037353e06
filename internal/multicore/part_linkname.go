//go:build !nolinkname && !go1.27

package multicore

import _ "unsafe" // for go:linkname

// The runtime keeps these two available to other packages, but promises nothing. The build constraint therefore
// names the first Go release that is untested. Raise it here and in part_fallback.go together.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Part returns a shard number below Parts, which tends to differ between goroutines that run at the same time.
// Only speed may depend on that.
func Part() int {
	p := procPin()
	procUnpin()
	return int(uint(p) % Parts)
}
