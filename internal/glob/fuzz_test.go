package glob

import (
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-sh/berth/internal/testhost/cost"
)

// FuzzCheckCost counts the library's work by its allocations: it makes a string for each choice that it tries.
func FuzzCheckCost(f *testing.F) {
	for _, pattern := range []string{
		strings.Repeat("{,}", 10) + "x", strings.Repeat("{,}", 20) + "x", strings.Repeat("{{,}{,},}", 6) + "x",
		strings.Repeat("{[}],,,}", 12) + "x", strings.Repeat("{,,,,,,,,,,,,,,,}", 6) + "x", "**/*.{go,m{d,od}}",
	} {
		f.Add("a/"+pattern+strings.Repeat("x", 40), "a/b.c") // without either end it would allocate nothing
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if CheckCost(pattern) == nil {
			cost.AtMost(t, 64<<10+4*maxCombinations*(len(pattern)+16), func() { doublestar.MatchUnvalidated(pattern, name) })
		}
	})
}

func TestCheckCost(t *testing.T) {
	for pattern, accepted := range map[string]bool{
		"**/*.{go,md,{c,h}pp}":                  true,
		strings.Repeat("{a,b}", 10):             true,
		strings.Repeat("{a,b}", 11):             false,
		strings.Repeat("{a}", 11):               false,
		"{" + strings.Repeat("a,", 1023) + "b}": true,
		"{" + strings.Repeat("a,", 1024) + "b}": false,
		strings.Repeat(`\{a,b\}`, 100):          true,
		strings.Repeat("a", maxLength):          true,
		strings.Repeat("a", maxLength+1):        false,
	} {
		if err := CheckCost(pattern); (err == nil) != accepted {
			t.Errorf("%.60s: got %v", pattern, err)
		}
	}
}
