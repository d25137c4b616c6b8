package gitignore

import "strings"

// outcome tells the stars further out whether to try on, which keeps matching polynomial.
type outcome uint8

const (
	matched outcome = iota
	differs
	// needsSlash can be mended only by a "**", and hopeless by nothing.
	needsSlash
	hopeless
)

// wildmatch works on bytes, as git's does. pattern begins at a name's start or after a star.
func wildmatch(pattern, text string) outcome {
	for p := 0; p < len(pattern); p, text = p+1, text[1:] {
		switch c := pattern[p]; {
		case c == '*':
			return matchStars(pattern[p:], text, p == 0 || pattern[p-1] == '/')
		case text == "":
			return hopeless
		case c == '[':
			length, has := matchClass(pattern[p+1:], text[0])
			if length == 0 {
				return hopeless
			}
			if p += length; !has || text[0] == '/' {
				return differs
			}
		case c == '\\':
			if p++; p == len(pattern) || pattern[p] != text[0] {
				return differs
			}
		case c == '?' && text[0] == '/', c != '?' && c != text[0]:
			return differs
		}
	}
	if text != "" {
		return differs
	}
	return matched
}

func matchStars(pattern, text string, startsName bool) outcome {
	rest := strings.TrimLeft(pattern, "*")
	spans := startsName && len(pattern)-len(rest) > 1 && (rest == "" || rest[0] == '/' || strings.HasPrefix(rest, `\/`))
	if spans && strings.HasPrefix(rest, "/") {
		// Each "**/" tries every depth, so a run of them is no more than one.
		for strings.HasPrefix(rest, "/**/") {
			rest = rest[3:]
		}
		if got := wildmatch(rest[1:], text); got == matched || got == hopeless {
			return got
		}
	}
	for ; ; text = text[1:] {
		if got := wildmatch(rest, text); got == matched || got == hopeless || got == needsSlash && !spans {
			return got
		}
		if text == "" {
			return hopeless
		}
		if !spans && text[0] == '/' {
			return needsSlash
		}
	}
}

// matchClass takes what follows a "[". Its length, with the "]", is zero if it is malformed.
func matchClass(class string, c byte) (length int, has bool) {
	negated := strings.HasPrefix(class, "!") || strings.HasPrefix(class, "^")
	first := 0
	if negated {
		first = 1
	}
	var low byte  // is zero where no range can begin
	closing := -1 // is the next "]", which is looked for only once
	for i := first; i < len(class); i++ {
		if closing < i {
			if closing = i + strings.IndexByte(class[i:], ']'); closing < i {
				break
			}
		}
		switch b := class[i]; {
		case b == ']' && i > first:
			return i + 1, has != negated
		case b == '-' && low != 0 && i+1 < len(class) && class[i+1] != ']':
			if i++; class[i] == '\\' && i+1 < len(class) {
				i++
			}
			has, low = has || low <= c && c <= class[i], 0
		case b == '[' && closing >= i+3 && class[i+1] == ':' && class[closing-1] == ':':
			ranges := namedRanges(class[i+2 : closing-1])
			if ranges == "" {
				return 0, false
			}
			for ; ranges != ""; ranges = ranges[2:] {
				has = has || ranges[0] <= c && c <= ranges[1]
			}
			i, low = closing, 0
		default:
			if b == '\\' && i+1 < len(class) {
				i++
			}
			has, low = has || class[i] == c, class[i]
		}
	}
	return 0, false
}

// namedRanges returns the first and last byte of each range in a class such as [:alpha:].
func namedRanges(name string) string {
	for _, class := range &namedClasses {
		if class.name == name {
			return class.ranges
		}
	}
	return ""
}

var namedClasses = [...]struct{ name, ranges string }{
	{"alnum", "09AZaz"},
	{"alpha", "AZaz"},
	{"blank", "  \t\t"},
	{"cntrl", "\x00\x1f\x7f\x7f"},
	{"digit", "09"},
	{"graph", "!~"},
	{"lower", "az"},
	{"print", " ~"},
	{"punct", "!/:@[`{~"},
	{"space", "  \t\n\r\r"},
	{"upper", "AZ"},
	{"xdigit", "09AFaf"},
}
