package multicore

import "sync"

// Mutex is a sync.Mutex that tries for some microseconds before it sleeps. The standard one sleeps at once if its
// thread has other goroutines to run. With more goroutines than cores, they then all queue, and each Unlock costs a
// switch.
type Mutex struct{ sync.Mutex }

// Lock locks m.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		m.contend()
	}
}

func (m *Mutex) contend() {
	const tries, longestPause = 48, 512
	// Looking less and less often leaves the holder its cache line.
	for try, pause := 0, 16; try < tries; try, pause = try+1, min(2*pause, longestPause) {
		for range pause { // the loop is the delay
		}
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
