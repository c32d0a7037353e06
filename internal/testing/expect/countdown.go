package expect

import "context"

// Countdown is a context whose deadline passes once it has been asked so many times. It stands for a deadline on any machine.
type Countdown struct {
	context.Context
	Left int // negative by the number of times that it has said so
}

// Err counts a question.
func (c *Countdown) Err() error {
	c.Left--
	if c.Left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}
