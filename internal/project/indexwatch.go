package project

import (
	"crypto/sha1" //nolint:gosec // git's names for objects
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/shell"
	"github.com/berth-sh/berth/internal/view"
)

// indexWatch finds the guarded files that git could not replace. `git switch` succeeds all the same.
type indexWatch struct {
	project *Project
	// sealed are the names at the project's top that exist and are read-only.
	sealed []string
	before unix.Timespec
}

func (p *Project) watchIndex(v *view.View, survey *guard.Survey) indexWatch {
	w := indexWatch{project: p}
	for _, item := range survey.Items {
		name, inside := strings.CutPrefix(item.Path, p.Root+"/")
		if inside && p.repo.GitDir != "" && (item.Kind == guard.Policy || guard.IsWorkspaceName(name)) && !slices.Contains(v.Unborn, item.Path) && v.At(item.Path).Guard {
			w.sealed = append(w.sealed, name)
		}
	}
	if w.sealed != nil {
		w.before = w.changed()
	}
	return w
}

func (w indexWatch) changed() unix.Timespec {
	var st unix.Stat_t
	_ = unix.Stat(w.project.repo.GitDir+"/index", &st) // a missing one stays at zero
	return st.Ctim
}

// notice is empty unless the index has changed, and has left such a file behind.
func (w indexWatch) notice() string {
	if w.sealed == nil || w.changed() == w.before {
		return ""
	}
	objects := w.project.repo.Unwritten(func(path string) bool {
		top, _, _ := strings.Cut(path, "/")
		return slices.Contains(w.sealed, top)
	})
	var stale []string
	for _, path := range slices.Sorted(maps.Keys(objects)) {
		loc := fspath.Resolve(w.project.Root + "/" + path)
		if len(loc.Links) > 0 {
			continue
		}
		if data, err := fspath.ReadFile(loc.Path, 1<<20); loc.Err != nil || err == nil && !isBlob(objects[path], data) {
			stale = append(stale, shell.Word(":/"+path))
		}
	}
	if stale == nil {
		return ""
	}
	const most = 10
	return fmt.Sprintf("git could not update %d guarded %s, so it sees the old content as a change; unless you had edits there, run `git restore %s` outside berth",
		len(stale), map[bool]string{true: "file", false: "files"}[len(stale) == 1], strings.Join(stale[:min(len(stale), most)], " "))
}

func isBlob(object string, data []byte) bool {
	hash := sha1.New() //nolint:gosec // as above
	if len(object) == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00%s", len(data), data)
	return string(hash.Sum(nil)) == object
}
