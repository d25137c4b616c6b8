// Package fspath compares and resolves absolute paths.
package fspath

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/placeholder"
)

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || dir == "/" || path[len(dir)] == '/')
}

// Below is like Within, but false for dir itself.
func Below(path, dir string) bool { return len(path) > len(dir) && Within(path, dir) }

// WithinAny reports whether path is within one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// From returns path, taken from dir unless it is absolute.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Join is like From, but leaves ".." for Resolve, which follows links first.
func Join(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// OfDescriptor returns the path that leads to one of this process's open files.
func OfDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Location is where a path really leads.
type Location struct {
	// Path holds no symbolic link. If it does not exist, it is where the file
	// would be.
	Path string
	// Err is why Path could not be reached; nil if it exists.
	Err error
	Dir bool
	// Closed is the directory that could not be searched, if that is what Err says.
	Closed string
	// Links are the real locations of the symbolic links that were followed.
	Links []string
}

// Resolver resolves many paths, asking the kernel once for each directory
// that they share. Its answers age, so use one for one decision.
type Resolver struct {
	// Reservable, if set, says where a sandbox's placeholder counts as missing.
	Reservable func(path string) bool

	known map[string]Location
}

// Resolve follows the absolute path to its real location.
func Resolve(path string) Location { return new(Resolver).Resolve(path) }

// Resolve follows the absolute path to its real location.
func (r *Resolver) Resolve(path string) Location {
	if r.known == nil {
		r.known = map[string]Location{}
	}
	budget := maxLinks
	return r.walk(Location{Path: "/", Dir: true}, path, &budget)
}

// maxLinks is the kernel's limit on links in one path.
const maxLinks = 40

func (r *Resolver) walk(at Location, path string, budget *int) Location {
	for rest := path; rest != ""; {
		if at.Err != nil {
			at.Path = filepath.Join(at.Path, rest)
			break
		}
		var name string
		switch name, rest, _ = strings.Cut(rest, "/"); {
		case name == "" || name == ".":
		case !at.Dir:
			at.Path, at.Err = filepath.Join(at.Path, name), syscall.ENOTDIR
		case name == "..":
			at.Path = filepath.Dir(at.Path)
		default:
			// While the path is its own real location, a slice of it saves a copy.
			whole := strings.TrimSuffix(path[:len(path)-len(rest)], "/")
			if dir := strings.TrimSuffix(at.Path, "/"); len(whole) != len(dir)+1+len(name) || whole[len(dir)] != '/' || !strings.HasPrefix(whole, dir) {
				whole = dir + "/" + name
			}
			next := r.step(at.Path, whole, rest != "", budget)
			next.Links = slices.Concat(at.Links, next.Links)
			at = next
		}
	}
	at.Dir = at.Dir && at.Err == nil
	return at
}

func (r *Resolver) step(dir, path string, shared bool, budget *int) Location {
	if loc, ok := r.known[path]; ok {
		if *budget -= len(loc.Links); *budget < 0 {
			return Location{Path: path, Err: syscall.ELOOP}
		}
		return loc
	}
	var st unix.Stat_t
	loc := Location{Path: path}
	if r.Reservable == nil || !r.Reservable(path) {
		loc.Err = lookUp(path, &st)
	} else if loc.Err = Lstat(path, &st); IsPlaceholder(path, &st) {
		return Location{Path: path, Err: syscall.ENOENT}
	}
	if errors.Is(loc.Err, syscall.EACCES) {
		loc.Closed = dir
	}
	loc.Dir = st.Mode&syscall.S_IFMT == syscall.S_IFDIR
	if st.Mode&syscall.S_IFMT == syscall.S_IFLNK {
		loc = r.follow(dir, path, budget)
	}
	if shared || loc.Dir {
		r.known[path] = loc
	}
	return loc
}

func (r *Resolver) follow(dir, link string, budget *int) Location {
	if *budget--; *budget < 0 {
		return Location{Path: link, Err: syscall.ELOOP}
	}
	target, err := os.Readlink(link)
	if err != nil {
		return Location{Path: link, Err: err}
	}
	if filepath.IsAbs(target) {
		dir = "/"
	}
	return r.walk(Location{Path: dir, Dir: true, Links: []string{link}}, target, budget)
}

// Exists reports whether there is anything at path, be it a dangling link.
func Exists(path string) bool {
	var st unix.Stat_t
	return lookUp(path, &st) == nil
}

// IsPlaceholder reports whether the file at path, which st describes, looks like a
// sandbox's placeholder. A command can make one too.
func IsPlaceholder(path string, st *unix.Stat_t) bool {
	mode := uint32(st.Mode) //nolint:unconvert // narrower on macOS
	if !placeholder.Marked(mode, st.Uid) {
		return false
	}
	DependOn(path)
	return placeholder.Is(path, mode, st.Uid)
}

// IsDir reports whether path leads to a directory.
func IsDir(path string) bool {
	var st unix.Stat_t
	err := lookUp(path, &st)
	if err == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
		DependOn(path)
		err = unix.Stat(path, &st)
	}
	return err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}
