package harness

import "time"

// Method is how every library is timed. After Warmup seconds, each of Rounds rounds repeats
// a workload's calls and the wait for them, for Round seconds of wall time.
type Method struct {
	Warmup float64 `json:"warmup"`
	Round  float64 `json:"round"`
	Rounds int     `json:"rounds"` // zero makes a Python peer compile the workload and time nothing

	// Hopeless, unless zero, ends the timing after one round if a call took longer both in it and in the warm-up.
	Hopeless float64 `json:"hopeless"`
}

// Time applies the method to batch, which makes the given number of calls and waits for them.
func (m Method) Time(calls int, batch func() error) ([]float64, error) {
	seconds := make([]float64, 1+m.Rounds)
	length := m.Warmup
	for round := range seconds {
		start := time.Now()
		for n := 1; n == 1 || time.Since(start).Seconds() < length; n++ {
			if err := batch(); err != nil {
				return nil, err
			}
			seconds[round] = time.Since(start).Seconds() / float64(n*calls)
		}
		if length = m.Round; round == 1 && 0 < m.Hopeless && m.Hopeless < min(seconds[0], seconds[1]) {
			return seconds[1:2], nil
		}
	}
	return seconds[1:], nil
}
