package doors

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
)

// inHome has what each tool reads or runs from a home directory, and a pattern for a setting that moves its registry.
var inHome = map[string]struct {
	paths  []string
	mirror string
}{
	"npm":     {[]string{".npmrc"}, `registry\s*=`},
	"go":      {[]string{".config/go/env", "Library/Application Support/go/env"}, `GO(PROXY|SUMDB|PRIVATE|NOPROXY|NOSUMDB)=`},
	"python3": {[]string{".config/pip/pip.conf", ".pip/pip.conf", ".local/lib", "Library/Python"}, `index[-_]url`},
}

// homeFor returns the HOME in which to ask a tool: the user's, unless an agent could have a say there.
// It cannot be left unset, since tools then find the same one in the list of users.
func (a asker) homeFor(program string) (string, error) {
	homes, err := state.Homes()
	if err != nil {
		return "", err
	}
	home, tool := homes[0], inHome[program]
	tainted, mirrored := a.isTainted(home), ""
	for _, name := range tool.paths {
		path := filepath.Join(home, name)
		tainted = tainted || a.isTainted(path) || a.holdsTainted(path)
		if data, err := fspath.ReadFile(path, 1<<20); err == nil && regexp.MustCompile(tool.mirror).Match(data) {
			mirrored = path
		}
	}
	switch {
	case !tainted:
		return home, nil
	case mirrored != "": // the public registry must not quietly take a mirror's place
		return "", fmt.Errorf("%s names a registry, but commands can write where %s keeps its settings, so they do not count; name the host instead", mirrored, program)
	}
	return os.DevNull, nil // below which nothing is, or can be made
}

func (a asker) holdsTainted(dir string) bool {
	dir = fspath.Resolve(dir).Path
	return slices.ContainsFunc(a.tainted, func(path string) bool { return fspath.Within(path, dir) })
}
