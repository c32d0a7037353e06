package plan

// Levels sorts steps into levels of dependency, as it is given them in order. A step's level is the length of the longest
// chain of steps that ends with it. So those of one level are independent, and a barrier between levels is all that they need.
// The zero value has seen no step.
type Levels struct {
	written, touched map[int]int // by slot, the greatest level that does so
}

// Next returns the level that a step on these slots would have.
func (l *Levels) Next(slots []int, writes []bool) (level int) {
	for i, slot := range slots {
		level = max(level, l.written[slot])
		if writes[i] {
			level = max(level, l.touched[slot])
		}
	}
	return level + 1
}

// Add records a step, and returns its level.
func (l *Levels) Add(slots []int, writes []bool) int {
	if l.touched == nil {
		l.written, l.touched = make(map[int]int), make(map[int]int)
	}
	level := l.Next(slots, writes)
	for i, slot := range slots {
		l.touched[slot] = max(l.touched[slot], level)
		if writes[i] {
			l.written[slot] = level
		}
	}
	return level
}

// Touched is the greatest level that reads or writes a slot, or 0.
func (l *Levels) Touched(slot int) int { return l.touched[slot] }

// SetLevels gives some steps their levels, which hold whichever donations a run makes.
func SetLevels(steps []Step, slots []Slot) {
	var levels Levels
	var storage []int
	for i := range steps {
		storage = storage[:0]
		for _, slot := range steps[i].Buffers {
			if donor := slots[slot].Donor; donor >= 0 {
				slot = donor
			}
			storage = append(storage, slot)
		}
		steps[i].Level = levels.Add(storage, steps[i].Writes())
	}
}
