package code

import (
	"io"
	"strings"
	"unicode/utf8"
)

// capture logs what a process writes to a descriptor, and copies it to also. A character
// that is split between two writes stays whole.
func (r *run) capture(from io.Reader, also io.Writer) {
	buf := make([]byte, 4<<10)
	for held := 0; ; {
		n, err := from.Read(buf[held:])
		_, _ = also.Write(buf[held : held+n])
		n += held
		whole := n
		if err == nil {
			whole = wholeCharacters(buf[:n])
		}
		if whole > 0 && !r.ledger.log(strings.ToValidUTF8(string(buf[:whole]), "\uFFFD")) {
			r.fail(OutputLimit, "")
		}
		if held = copy(buf, buf[whole:n]); err != nil {
			return
		}
	}
}

// wholeCharacters returns the length of text without the start of a character at its end.
func wholeCharacters(text []byte) int {
	for i := len(text) - 1; i >= max(len(text)-utf8.UTFMax+1, 0); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}
