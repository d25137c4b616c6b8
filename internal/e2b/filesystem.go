package e2b

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/web"
)

// fileRequest is that of any call on files.
type fileRequest struct {
	Path        string `json:"path"`
	Depth       uint32 `json:"depth"`
	Source      string `json:"source"`
	Destination string `json:"destination"`
	Recursive   bool   `json:"recursive"`
	WatcherID   string `json:"watcherId"`
}

type entry struct {
	Name        string    `json:"name"`
	Type        string    `json:"type"`
	Path        string    `json:"path"`
	Size        int64     `json:"size,string"`
	Mode        uint32    `json:"mode"`
	Permissions string    `json:"permissions"`
	Owner       string    `json:"owner"`
	Group       string    `json:"group"`
	Modified    time.Time `json:"modifiedTime,omitzero"`
	Target      string    `json:"symlinkTarget,omitzero"`
}

type oneEntry struct {
	Entry entry `json:"entry"`
}

// entryOf gives a link the type of its target, as E2B does.
func (l *link) entryOf(ctx context.Context, name string, info fs.FileInfo) entry {
	e := entry{
		Name: path.Base(name), Type: "FILE_TYPE_FILE", Path: name, Size: info.Size(), Mode: uint32(info.Mode().Perm()),
		Permissions: info.Mode().String(), Owner: "user", Group: "user",
	}
	if at := info.ModTime().UTC(); 1 < at.Year() && at.Year() < 10000 { // the SDK would refuse the whole answer
		e.Modified = at
	}
	if info.Mode().Type() == fs.ModeSymlink {
		e.Target, _ = l.Readlink(ctx, name) // it may have gone
		target, err := l.Stat(ctx, name)
		if err != nil {
			e.Type = "FILE_TYPE_SYMLINK"
			return e
		}
		info = target
	}
	if info.IsDir() {
		e.Type = "FILE_TYPE_DIRECTORY"
	}
	return e
}

func (l *link) stat(ctx context.Context, q fileRequest) (oneEntry, error) {
	name, err := l.resolve(q.Path)
	if err != nil {
		return oneEntry{}, err
	}
	info, err := l.Lstat(ctx, name)
	if errors.Is(err, syscall.ENOTDIR) {
		return oneEntry{}, web.Errorf(http.StatusNotFound, "%w", err)
	} else if err != nil {
		return oneEntry{}, err
	}
	return oneEntry{l.entryOf(ctx, name, info)}, nil
}

// maxEntries bounds a listing.
const maxEntries = 100_000

func (l *link) listDir(ctx context.Context, q fileRequest) (map[string][]entry, error) {
	dir, err := l.resolve(q.Path)
	var all []entry
	if err == nil {
		err = l.walk(ctx, dir, max(q.Depth, 1), &all)
	}
	return map[string][]entry{"entries": all}, err
}

func (l *link) walk(ctx context.Context, dir string, depth uint32, all *[]entry) error {
	listed, err := l.ReadDir(ctx, dir)
	if err != nil {
		return err
	}
	for _, child := range listed {
		if len(*all) == maxEntries {
			return refuse("the listing has more than %d entries; ask for less depth", maxEntries)
		}
		name := path.Join(dir, child.Name())
		info, _ := child.Info() // it came with the listing
		if *all = append(*all, l.entryOf(ctx, name, info)); depth > 1 && child.IsDir() {
			if err := l.walk(ctx, name, depth-1, all); err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (l *link) makeDir(ctx context.Context, q fileRequest) (oneEntry, error) {
	name, err := l.resolve(q.Path)
	if err != nil {
		return oneEntry{}, err
	}
	switch info, err := l.Stat(ctx, name); {
	case err == nil && info.IsDir():
		return oneEntry{}, web.Errorf(http.StatusConflict, "the directory %s exists", name)
	case err == nil:
		return oneEntry{}, refuse("%s exists, and is not a directory", name)
	}
	if err := l.MkdirAll(ctx, name); err != nil {
		return oneEntry{}, err
	}
	return l.stat(ctx, q)
}

func (l *link) move(ctx context.Context, q fileRequest) (oneEntry, error) {
	from, fromErr := l.resolve(q.Source)
	to, toErr := l.resolve(q.Destination)
	err := errors.Join(fromErr, toErr)
	if err == nil {
		_, err = l.Lstat(ctx, from)
	}
	if err == nil {
		err = l.MkdirAll(ctx, path.Dir(to))
	}
	if err == nil {
		err = l.Rename(ctx, from, to)
	}
	// /tmp and the home are on two mounts here, and on one in E2B.
	if errors.Is(err, syscall.EXDEV) {
		var said []byte
		if said, err = l.Command(ctx, "mv", "-fT", "--", from, to).CombinedOutput(); err != nil {
			err = refuse("%w: %.1000s", err, strings.TrimSpace(string(said)))
		}
	}
	if err != nil {
		return oneEntry{}, err
	}
	return l.stat(ctx, fileRequest{Path: to})
}

func (l *link) remove(ctx context.Context, q fileRequest) (none, error) {
	name, err := l.resolve(q.Path)
	if q.Path == "" { // which would be all of the home
		err = refuse("the request has no path")
	}
	if err == nil {
		err = l.RemoveAll(ctx, name)
	}
	return none{}, err
}
