package xdisplay

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jezek/xgb/xproto"
)

// Keysym is X's number for what a key means.
type Keysym = xproto.Keysym

const (
	keyTab      Keysym = 0xff09
	keyReturn   Keysym = 0xff0d
	keyF1       Keysym = 0xffbe
	keyPad0     Keysym = 0xffb0
	keyShift    Keysym = 0xffe1
	keyCapsLock Keysym = 0xffe5
)

// keyNames has X's names and the common ones, in lower case and without "_".
var keyNames = [...]struct {
	names string
	sym   Keysym
}{
	{"shift shiftl", keyShift},
	{"ctrl control controll", 0xffe3}, //nolint:misspell // the left one
	{"alt altl option", 0xffe9},
	{"super superl meta cmd command win", 0xffeb},
	{"shiftr", 0xffe2},
	{"controlr", 0xffe4},
	{"altr", 0xffea},
	{"superr", 0xffec},
	{"capslock", keyCapsLock},
	{"numlock", 0xff7f},
	{"scrolllock", 0xff14},
	{"enter return", keyReturn},
	{"kpenter", 0xff8d},
	{"tab", keyTab},
	{"escape esc", 0xff1b},
	{"backspace", 0xff08},
	{"delete del", 0xffff},
	{"insert ins", 0xff63},
	{"home", 0xff50},
	{"end", 0xff57},
	{"pageup pgup prior", 0xff55},
	{"pagedown pgdn next", 0xff56},
	{"left arrowleft", 0xff51},
	{"up arrowup", 0xff52},
	{"right arrowright", 0xff53},
	{"down arrowdown", 0xff54},
	{"menu", 0xff67},
	{"print printscreen", 0xff61},
	{"pause", 0xff13},
	{"space", ' '},
	{"plus", '+'},
	{"minus", '-'},
	{"equal", '='},
	{"comma", ','},
	{"period", '.'},
	{"slash", '/'},
	{"backslash", '\\'},
	{"semicolon", ';'},
	{"apostrophe", '\''},
	{"grave", '`'},
	{"bracketleft", '['},
	{"bracketright", ']'},
}

// keysymOf returns zero for a character that no key types.
func keysymOf(r rune) Keysym {
	switch {
	case r == '\n' || r == '\r':
		return keyReturn
	case r == '\t':
		return keyTab
	case unicode.IsControl(r):
		return 0
	case r <= unicode.MaxLatin1:
		return Keysym(r)
	}
	return 0x0100_0000 + Keysym(r)
}

// ParseText returns the keys that type text.
func ParseText(text string) (keys []Keysym, _ error) {
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		sym := keysymOf(r)
		if sym == 0 {
			return nil, fmt.Errorf("the control character %U cannot be typed; press it as a chord", r)
		}
		keys = append(keys, sym)
	}
	return keys, nil
}

const maxChord = 8

// ParseChord returns the keys of a chord such as "ctrl+shift+t", in the order of pressing.
func ParseChord(chord string) (keys []Keysym, _ error) {
	if chord == "" {
		return nil, errors.New("the chord is empty")
	}
	if chord == "+" || strings.HasSuffix(chord, "++") {
		chord = chord[:len(chord)-1] + "plus"
	}
	names := strings.Split(chord, "+")
	if len(names) > maxChord {
		return nil, fmt.Errorf("a chord has up to %d keys", maxChord)
	}
	for _, name := range names {
		if len(names) > 1 {
			name = strings.ToLower(name) // "Ctrl+S" means no shift
		}
		sym := keyNamed(name)
		if sym == 0 {
			return nil, fmt.Errorf("there is no key %.40q; join one character, or names such as ctrl, shift, alt, super, enter, tab, escape, "+
				"backspace, delete, home, end, pageup, pagedown, up, left, space and f1, with +", name)
		}
		keys = append(keys, sym)
	}
	return keys, nil
}

func keyNamed(name string) Keysym {
	if name != " " {
		name = strings.TrimSpace(name)
	}
	if r, size := utf8.DecodeRuneInString(name); size == len(name) && size > 0 {
		return keysymOf(r)
	}
	name = strings.ReplaceAll(strings.ToLower(name), "_", "")
	for _, key := range keyNames {
		for known := range strings.FieldsSeq(key.names) {
			if known == name {
				return key.sym
			}
		}
	}
	if n, ok := numbered(name, "f"); ok && 1 <= n && n <= 24 {
		return keyF1 + n - 1
	} else if n, ok := numbered(name, "kp"); ok && n <= 9 {
		return keyPad0 + n
	}
	return 0
}

func numbered(name, prefix string) (Keysym, bool) {
	digits, ok := strings.CutPrefix(name, prefix)
	n, err := strconv.ParseUint(digits, 10, 8)
	return Keysym(n), ok && err == nil
}
