package printable

import (
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// FuzzLine checks that a line has no control character, and loses nothing.
func FuzzLine(f *testing.F) {
	for _, text := range []string{"\x1b[2J\n'é'", "\u202e\u0085\xc2", "\uFFFD"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := Line(text)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("got %q", line)
		}
		if back, err := strconv.Unquote(`"` + line + `"`); !strings.ContainsAny(text, `"\`) && (err != nil || back != text) {
			t.Fatalf("%s stands for %q and %v", line, back, err)
		}
	})
}
