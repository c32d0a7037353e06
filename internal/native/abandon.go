package native

import "context"

// Abandonable makes a call that its library cannot interrupt, and stops waiting for it when ctx ends.
// If the call then succeeds after all, undo gets its result. start runs a function on another goroutine.
func Abandonable[T any](ctx context.Context, start func(func()), call func() (T, error), undo func(T)) (T, error) {
	if ctx.Done() == nil {
		return call()
	}
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome)
	start(func() {
		result, err := call()
		select {
		case done <- outcome{result, err}:
		case <-ctx.Done():
			if err == nil {
				undo(result)
			}
		}
	})
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// Detached is the start of an Abandonable call that nobody will wait for.
func Detached(f func()) { go f() }
