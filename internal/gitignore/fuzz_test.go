package gitignore

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

// asRegexp translates a pattern that has only letters, slashes, stars and question marks.
func asRegexp(pattern string) *regexp.Regexp {
	names := strings.Split(pattern, "/")
	for i, name := range names {
		switch last := i == len(names)-1; {
		case len(name) > 1 && strings.Trim(name, "*") == "" && last:
			names[i] = ".*"
		case len(name) > 1 && strings.Trim(name, "*") == "":
			names[i] = "(.*/)?"
		default:
			if names[i] = strings.NewReplacer("*", "[^/]*", "?", "[^/]").Replace(name); !last {
				names[i] += "/"
			}
		}
	}
	return regexp.MustCompile("^" + strings.Join(names, "") + "$")
}

// FuzzWildmatch checks that giving up early loses no match. Its input is folded into few letters, so that many do.
func FuzzWildmatch(f *testing.F) {
	f.Add([]byte{3, 3, 2, 0, 3, 2, 3, 3, 2, 4}, []byte{1, 2, 0, 1, 2, 0, 2, 1})
	fold := func(data []byte, letters string) string {
		text := make([]byte, min(len(data), 64))
		for i := range text {
			text[i] = letters[int(data[i])%len(letters)]
		}
		return string(text)
	}
	f.Fuzz(func(t *testing.T, p, n []byte) {
		pattern, name := fold(p, "ab/*?"), fold(n, "ab/")
		if got := wildmatch(pattern, name) == matched; got != asRegexp(pattern).MatchString(name) {
			t.Fatalf("%q against %q: got %v", pattern, name, got)
		}
	})
}

// FuzzRules checks that no directory is passed over below which something matches.
func FuzzRules(f *testing.F) {
	f.Add("/a/*/[[:alpha:]b-d]\n!x\n# no\n\\#y \r\n", "a/b/c")
	f.Add("a/**\n[!]a]/[[:none:]]/", "a/b/c")
	f.Add("a/"+strings.Repeat("[[:", 1000), "a/b")
	f.Fuzz(func(t *testing.T, text, name string) {
		if rules := new(Rules).With("", text); fs.ValidPath(name) && rules.Match(name, true) {
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				if !rules.MayMatchBelow(dir) {
					t.Fatalf("%s would not be entered", dir)
				}
			}
		}
	})
}
