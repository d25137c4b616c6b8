// Package npmrc reads the user's settings for npm, which have tokens among them.
package npmrc

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
)

// Setting is one line.
type Setting struct{ Key, Value string }

func (s Setting) String() string { return s.Key + "=" + s.Value }

// Text returns the value as npm reads it: without its quotes, or else its comment.
func (s Setting) Text() string {
	value := s.Value
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		if text, err := strconv.Unquote(value); err == nil {
			return text
		}
		return value[1:last]
	}
	var text []byte
	for i := 0; i < len(value) && value[i] != '#' && value[i] != ';'; i++ {
		if value[i] == '\\' && i+1 < len(value) && strings.IndexByte(`\#;`, value[i+1]) >= 0 {
			i++
		}
		text = append(text, value[i])
	}
	return strings.TrimSpace(string(text))
}

// Path returns where the file is.
func Path(home string) string {
	return fspath.From(home, cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"), ".npmrc"))
}

// Read returns nil for a file that cannot be read.
func Read(path string) []Setting {
	data, err := fspath.ReadFile(path, 1<<20)
	if err != nil {
		return nil
	}
	settings := []Setting{}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(line, "=")
		settings = append(settings, Setting{strings.TrimSpace(key), strings.TrimSpace(value)})
	}
	return settings
}

var publicKeys = []string{
	"prefix", "cafile", "strict-ssl", "audit", "fund", "update-notifier", "loglevel", "progress",
	"ignore-scripts", "save-exact", "save-prefix", "legacy-peer-deps", "engine-strict", "package-lock",
	"prefer-offline", "nodedir", "python", "yes", "replace-registry-host", "omit-lockfile-registry-resolved",
	"fetch-retries", "fetch-timeout", "maxsockets",
}

// IsRegistry reports whether a key names a registry.
func IsRegistry(key string) bool {
	return key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
}

// IsPublic reports whether s is known to hold no secret.
func (s Setting) IsPublic() bool {
	both := s.Value + "/" + s.Text() // a comment may have one, and an escape may hide one
	return (IsRegistry(s.Key) || slices.Contains(publicKeys, s.Key)) && !HoldsPassword(both) && !strings.Contains(both, "${")
}

// HoldsPassword reports whether text has a URL with a user or password in it.
func HoldsPassword(text string) bool {
	for _, rest, found := strings.Cut(text, "://"); found; _, rest, found = strings.Cut(rest, "://") {
		if authority, _, _ := strings.Cut(rest, "/"); strings.Contains(authority, "@") {
			return true
		}
	}
	return false
}
