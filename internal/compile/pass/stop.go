package pass

import "context"

// stop unwinds a compilation that nobody waits for any more.
type stop struct{ err error }

// StopIfDone unwinds the compiler, if ctx is done, to the nearest caller that has deferred Stopped.
func StopIfDone(ctx context.Context) {
	if err := ctx.Err(); err != nil {
		panic(stop{err})
	}
}

// Stopped, when deferred, sets err to that of the context that has ended a compilation.
func Stopped(err *error) {
	switch r := recover().(type) {
	case nil:
	case stop:
		*err = r.err
	default:
		panic(r)
	}
}
