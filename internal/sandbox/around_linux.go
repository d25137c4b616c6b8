package sandbox

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/policy"
)

// holes returns the paths below dir that a grant on dir must not reach.
func (b *blueprint) holes(dir string) []string {
	var holes []string
	for _, e := range b.view.Below(dir) {
		if (e.Access == policy.Deny || e.Access == policy.Private) && b.view.Above(e.Path).Access == policy.Read {
			holes = append(holes, e.Path)
		}
	}
	if dir == "/" {
		holes = append(holes, "/dev", "/proc")
	}
	return holes
}

// piece is a part of a tree that has holes.
type piece struct {
	dir  string
	name string
	// dirfd is open on dir.
	dirfd int
	// kind is a DT_ constant.
	kind uint8
	// split is set for a directory that has a hole below it.
	split bool
}

func (p piece) path() string { return strings.TrimSuffix(p.dir, "/") + "/" + p.name }

// around visits the largest pieces that cover dir but for holes. Landlock can
// only grant, so this is how it denies. What the host adds beside a hole later
// is no piece, which keeps a new or rewritten credential out of reach.
func around(dir string, holes []string, visit func(piece) error) error {
	dirfd, err := landlock.Pin(unix.AT_FDCWD, dir)
	if err != nil {
		return nil //nolint:nilerr // what cannot be reached needs no grant
	}
	defer unix.Close(dirfd)
	prefix := strings.TrimSuffix(dir, "/") + "/"
	// A name maps to the holes at or below it.
	next := make(map[string][]string, len(holes))
	for _, hole := range holes {
		name, _, _ := strings.Cut(hole[len(prefix):], "/")
		next[name] = append(next[name], hole)
	}
	entries, listed := list(dirfd)
	if !listed {
		for name := range next {
			entries = append(entries, piece{name: name, kind: unix.DT_DIR})
		}
	}
	for _, p := range entries {
		p.dir, p.dirfd = dir, dirfd
		below := next[p.name]
		if len(below) > 0 && slices.Contains(below, prefix+p.name) {
			continue
		}
		p.split = len(below) > 0 && p.kind == unix.DT_DIR
		if err := visit(p); err != nil {
			return err
		}
		if p.split {
			if err := around(prefix+p.name, below, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func list(dirfd int) (entries []piece, ok bool) {
	fd, err := unix.Openat(dirfd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	defer unix.Close(fd)
	for name, kind := range fspath.Entries(fd) {
		entries = append(entries, piece{name: name, kind: kind})
	}
	return entries, true
}
