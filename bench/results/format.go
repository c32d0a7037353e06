package results

import (
	"fmt"
	"strings"
)

// Quantity prints a figure's value in its row's unit. Zero is a value that was not measured.
func Quantity(value float64, unit string) string {
	switch {
	case value == 0:
		return ""
	case isRate(unit):
		return strings.Join(strings.Fields(Scaled(value, " "+unit)), " ")
	case unit == "s":
		return Scaled(value, unit)
	case value < 10:
		return fmt.Sprintf("%.2f MiB", value)
	}
	return fmt.Sprintf("%.0f MiB", value)
}

// Times prints a ratio.
func Times(ratio float64) string {
	switch {
	case ratio >= 99.95:
		return fmt.Sprintf("%.0f×", ratio)
	case ratio >= 9.995:
		return fmt.Sprintf("%.1f×", ratio)
	}
	return fmt.Sprintf("%.2f×", ratio)
}

func percent(share float64) string {
	if share == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// Scaled prints three digits of x, with a metric prefix.
func Scaled(x float64, unit string) string {
	prefixes := []string{"n", "µ", "m", "", "k", "M", "G", "T"}
	for x *= 1e9; x >= 999.5 && len(prefixes) > 1; x /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.3g %s%s", x, prefixes[0], unit)
}
