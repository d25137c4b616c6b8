package toolcache

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
)

// refreshIndex drops the overlay's copies of index files that the host has since
// rewritten. npm rewrites one even to read it, and the copy would then hide what
// the user downloads on the host to make the next run work.
func refreshIndex(t tool, o sandbox.Overlay) {
	index := filepath.Join(o.Changes(), t.index)
	if t.index == "" || !fspath.Exists(index) {
		return
	}
	now, marker := modified(filepath.Join(o.Path, t.pulse)), filepath.Join(o.Store, t.name+"-refreshed")
	stored, _ := fspath.ReadFile(marker, 1<<10)
	last, _ := strconv.ParseInt(string(stored), 10, 64)
	if last == now {
		return
	}
	// Commands have made what is in there, links included.
	root, err := os.OpenRoot(o.Changes())
	if err != nil {
		return
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), t.index, func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && modified(filepath.Join(o.Path, name)) > last {
			_ = root.Remove(name)
		}
		return nil
	})
	_ = state.WriteFile(marker, strconv.AppendInt(nil, now, 10))
}
