package native

import "time"

// Supervisor lets a program prepare for a library's crash or hang, which a Go process cannot survive. The axle command
// sets it before it does any work. Either function may be nil.
var Supervisor struct {
	// Opening is called before a library is opened.
	Opening func(name string)

	// Bounded is called before a call that has hung unless it returns in the given time, and done after it.
	Bounded func(limit time.Duration) (done func())
}

// WillOpen tells the supervisor that a library is about to be opened. Open does so itself.
func WillOpen(name string) {
	if Enabled && Supervisor.Opening != nil {
		Supervisor.Opening(name)
	}
}

// ParsedPerSecond is far fewer bytes than any parser gets through in a second, even from a slow disk.
const ParsedPerSecond = 1 << 20

// Bounded tells the supervisor of a call that works through some bytes, at no less than the given rate.
// The caller calls done when it has returned.
func Bounded(bytes, perSecond int) (done func()) {
	if Supervisor.Bounded == nil {
		return func() {}
	}
	const setUp = 10 * time.Second
	return Supervisor.Bounded(setUp + time.Duration(bytes/perSecond)*time.Second)
}
