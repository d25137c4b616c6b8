package printable

import (
	"regexp"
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

// FuzzShellWord reads the word as a shell does.
func FuzzShellWord(f *testing.F) {
	for _, text := range []string{"a/b.c", "a $(b) c", `it's\`, ""} {
		f.Add(text)
	}
	part := regexp.MustCompile(`^(?:'([^']*)'|\\(')|([\w./:@-]+))`)
	f.Fuzz(func(t *testing.T, text string) {
		var read string
		for word, more := ShellWord(text), true; more; more = word != "" {
			found := part.FindStringSubmatch(word)
			if found == nil {
				t.Fatalf("a shell would not take %q as it stands", word)
			}
			read, word = read+found[1]+found[2]+found[3], word[len(found[0]):]
		}
		if read != text {
			t.Fatalf("it is read as %q", read)
		}
	})
}
