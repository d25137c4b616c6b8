// Package glob bounds what a pattern can cost. Package doublestar matches one by trying each
// combination of its choices in braces, so a short one could take years.
package glob

import "fmt"

const (
	maxLength       = 4096
	maxCombinations = 1024
)

// CheckCost refuses a pattern that would be slow to match. It need not be well formed.
func CheckCost(pattern string) error {
	if len(pattern) > maxLength {
		return fmt.Errorf("a pattern may have at most %d bytes", maxLength)
	}
	// A combination takes at most one of the commas between a "{" and the next. So this is never
	// too few, however the groups nest. A group without a comma has its cost too.
	earlier, choices, commas := 1, 1, 0
	for i, grouped := 0, false; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '{':
			earlier, choices, commas, grouped = earlier*choices, 2, 0, true
		case c == ',' && grouped:
			commas++
			choices = commas + 1
		}
		if earlier*choices > maxCombinations {
			return fmt.Errorf("the choices in a pattern's braces may multiply to at most %d; write several patterns", maxCombinations)
		}
	}
	return nil
}
