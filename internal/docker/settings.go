package docker

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/provider"
)

// Prepare implements [provider.Provider].
func (*Provider) Prepare(s provider.Settings) (_ provider.Settings, err error) {
	if err := s.Validate(); err != nil {
		return s, err
	}
	if s.Host != "" || s.User != "" || s.Port != 0 || s.SSHConfig != "" || s.KnownHosts != "" || s.Unconfined || s.Bare {
		return s, invalid("a docker machine takes no SSH settings; for an engine on another host, set DOCKER_HOST")
	}
	if s.Image != "" && !isImageName(s.Image) {
		return s, invalid("%q is not the name of an image", s.Image)
	}
	if s.Private, err = cleanPrivate(s.Private); err != nil {
		return s, err
	}
	if s.Dir, err = cleanDir(s); err != nil {
		return s, err
	}
	if s.Engine == "" {
		if len(s.Extra) > 0 {
			return s, invalid("a docker machine takes extra settings only with the address of an engine")
		}
		if s.Engine, s.Extra, err = findEngine(usualSockets()); err != nil {
			return s, err
		}
	}
	return s, checkEndpoint(s.Engine, s.Extra)
}

// OwnDir is where a machine's own directory is by default.
const OwnDir = "/workspace"

func cleanDir(s provider.Settings) (string, error) {
	if s.Container != "" {
		return s.Dir, checkForeign(s)
	}
	if !s.OwnDir {
		dir, err := filepath.Abs(s.Dir)
		if err != nil {
			return "", fmt.Errorf("finding the current directory: %w", err)
		}
		return fspath.Resolve(dir).Path, nil // it may be gone, when a machine is to be removed
	}
	switch dir := filepath.Clean(cmp.Or(s.Dir, OwnDir)); {
	case len(s.Private) > 0:
		return "", invalid("all of the machine's directory is its own already; drop --private")
	case !filepath.IsAbs(dir) || fspath.Within(guestDir, dir) || fspath.Within(dir, guestDir):
		return "", invalid("%q cannot be the machine's own directory: want an absolute path, such as %s", s.Dir, OwnDir)
	default:
		return dir, nil
	}
}

func invalid(format string, args ...any) error {
	return provider.Errorf(provider.InvalidSettings, format, args...)
}

// isImageName keeps out what would change the path of a request. The engine judges the rest.
func isImageName(name string) bool {
	return isName(name, "._-/:@") && !strings.Contains(name, "..")
}

// isName reports whether text has only ASCII letters, digits and, after the first, punctuation.
func isName(text, punctuation string) bool {
	for i, r := range text {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !alphanumeric && (i == 0 || !strings.ContainsRune(punctuation, r)) {
			return false
		}
	}
	return text != ""
}

// cleanPrivate returns dirs in one form, with parents first.
func cleanPrivate(dirs []string) (clean []string, err error) {
	for _, dir := range dirs {
		if !filepath.IsLocal(dir) || filepath.Clean(dir) == "." {
			return nil, invalid("--private %q: want a relative path below the machine's directory, such as node_modules", dir)
		}
		clean = append(clean, filepath.Clean(dir))
	}
	slices.Sort(clean)
	clean = slices.Compact(clean)
	for i, dir := range clean {
		if fspath.WithinAny(dir, clean[:i]) {
			return nil, invalid("--private %q is inside another private directory; leave it out", dir)
		}
	}
	return clean, nil
}
