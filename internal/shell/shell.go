// Package shell makes text one word for sh.
package shell

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Quote makes one word of any bytes but NUL. The word itself is UTF-8.
func Quote(text string) string {
	word := []byte{'\''}
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\'':
			word = append(word, `'\''`...)
		case r == utf8.RuneError && size == 1:
			word = fmt.Appendf(word, `'"$(printf '\%03o')"'`, text[0])
		default:
			word = append(word, text[:size]...)
		}
		text = text[size:]
	}
	return string(word) + "'"
}

// Word is like Quote, but leaves alone what a user would type without quotes.
func Word(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return Quote(text)
}
