package guard

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/placeholder"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// baseline is what the guarded files were before a command.
type baseline struct {
	// Roots are the writable trees. Nothing outside them is ever touched.
	Roots []string
	// Trees are the roots that are searched in full.
	Trees []string
	// Lifted are the paths whose guard the user has lifted.
	Lifted []string
	// GitDirs are the surveyed repositories, and WorkTrees those that have one.
	GitDirs, WorkTrees []string
	Items              []snapshot
	// newer is set, and nothing else, if a later berth wrote it.
	newer bool
}

const baselineVersion = 1

func (b *baseline) Code(c *codec.Coder) {
	version := baselineVersion
	if codec.Int(c, &version); version != baselineVersion {
		b.newer = version > baselineVersion
		return // leaves data over, which is an error
	}
	for _, list := range []*[]string{&b.Roots, &b.Trees, &b.Lifted, &b.GitDirs, &b.WorkTrees} {
		codec.Strings(c, list)
	}
	codec.List(c, &b.Items)
}

// snapshot is one guarded path, by its real location.
type snapshot struct {
	Item
	// Sealed is set if the sandbox mounts it read-only. Then only the top is noted.
	Sealed bool
	// Nodes has parents before children. It is empty for a missing path.
	Nodes []node
}

func (s *snapshot) Code(c *codec.Coder) {
	codec.String(c, &s.Path)
	codec.Int(c, &s.Kind)
	codec.Bool(c, &s.Sealed)
	codec.List(c, &s.Nodes)
}

// node is a file, directory or link.
type node struct {
	// Suffix leads from the item's path to the node.
	Suffix string
	Mode   uint32
	Stamp  string
	// Data is a file's content or a link's target, if Kept.
	Data string
	Kept bool
}

func (n *node) Code(c *codec.Coder) {
	codec.String(c, &n.Suffix)
	codec.Int(c, &n.Mode)
	codec.String(c, &n.Stamp)
	codec.String(c, &n.Data)
	codec.Bool(c, &n.Kept)
}

func (n node) is(kind uint32) bool { return n.Mode&unix.S_IFMT == kind }

// same reports whether two nodes would make a program do the same.
func (n node) same(other node) bool {
	if n.is(unix.S_IFDIR) || other.is(unix.S_IFDIR) {
		return n.Mode&unix.S_IFMT == other.Mode&unix.S_IFMT
	}
	return n.Stamp == other.Stamp || n.Kept && other.Kept && n.Data == other.Data && n.Mode&^0o677 == other.Mode&^0o677
}

// newBaseline notes the items that v leaves in a writable tree. With sealing,
// the sandbox mounts those that exist read-only.
func newBaseline(s *Survey, v *view.View, sealing bool) *baseline {
	b := &baseline{Roots: slices.DeleteFunc(slices.Clone(v.Writable()), func(root string) bool { return root == s.Own })}
	b.Trees = slices.DeleteFunc(slices.Clone(s.trees), func(tree string) bool { return v.At(tree).Access != policy.Write })
	for _, repo := range s.repos {
		b.GitDirs = append(b.GitDirs, repo.GitDir, repo.CommonDir)
		if repo.WorkTree != "" {
			b.WorkTrees = append(b.WorkTrees, repo.WorkTree)
		}
	}
	note := func(item Item, sealed bool) {
		if !slices.ContainsFunc(b.Items, func(s snapshot) bool { return s.Path == item.Path }) {
			b.Items = append(b.Items, takeSnapshot(item, sealed))
		}
	}
	var resolver fspath.Resolver
	for _, item := range s.Items {
		loc := resolver.Resolve(item.Path)
		e := v.At(loc.Path)
		if e.Named && e.Access == policy.Write && e.Path == loc.Path {
			b.Lifted = append(b.Lifted, loc.Path)
			continue
		}
		for _, link := range loc.Links {
			if v.At(link).Access == policy.Write {
				note(Item{link, Plain}, sealing)
			}
		}
		if item.Kind == Foreign || !e.Guard && e.Access != policy.Write {
			continue
		}
		// By the view, since what has appeared after it was made has no mount.
		note(Item{loc.Path, item.Kind}, sealing && e.Guard)
		for _, below := range v.Below(loc.Path) {
			if below.Named && below.Access == policy.Write {
				b.Lifted = append(b.Lifted, below.Path)
			}
		}
	}
	return b
}

func takeSnapshot(item Item, sealing bool) snapshot {
	s := snapshot{Item: item}
	r := reader{top: item.Path, nodesLeft: -1, bytesLeft: maxKept, shallow: sealing}
	if sealing && item.Kind != GitConfig {
		r.bytesLeft = 0
	}
	r.read("")
	s.Nodes, s.Sealed = r.nodes, sealing && len(r.nodes) > 0
	return s
}

// maxKept bounds the content that is kept of one item. A file beyond that can
// be disarmed but not put back.
const maxKept = gitmeta.MaxConfig

// reader lists the nodes of one item.
type reader struct {
	top     string
	shallow bool
	// nodesLeft is negative for no limit.
	nodesLeft int
	bytesLeft int64
	nodes     []node
	// incomplete is set if a limit or a directory's mode hid some nodes.
	incomplete bool
	// denied is set if the mode of a directory above hid the item itself.
	denied bool
}

func (r *reader) read(suffix string) {
	var st unix.Stat_t
	path := r.top + suffix
	fspath.DependOn(path)
	if err := fspath.Lstat(path, &st); err != nil {
		if errors.Is(err, unix.EACCES) {
			r.denied, r.incomplete = suffix == "", r.incomplete || suffix != ""
		}
		return
	}
	n := node{Suffix: suffix, Mode: uint32(st.Mode), Stamp: stamp(&st)} //nolint:unconvert // narrower on macOS
	if suffix != "" && inert(path, n) || placeholder.Is(path, n.Mode, st.Uid) {
		return
	}
	if r.nodesLeft == 0 {
		r.incomplete = true
		return
	}
	r.nodesLeft--
	switch {
	case n.is(unix.S_IFLNK):
		target, err := os.Readlink(path)
		n.Data, n.Kept = target, err == nil
	case n.is(unix.S_IFREG) && st.Size <= r.bytesLeft:
		data, err := fspath.ReadFile(path, r.bytesLeft)
		n.Data, n.Kept, r.bytesLeft = string(data), err == nil, r.bytesLeft-int64(len(data))
	case n.is(unix.S_IFDIR):
		n.Stamp = strconv.FormatUint(st.Ino, 10)
	}
	r.nodes = append(r.nodes, n)
	if !n.is(unix.S_IFDIR) || r.shallow {
		return
	}
	names, err := fspath.Names(path)
	r.incomplete = r.incomplete || err != nil
	slices.Sort(names)
	for _, name := range names {
		r.read(suffix + "/" + name)
	}
}

// busyPaths are written by programs on the host all the time.
var busyPaths = []string{"/.claude/worktrees", "/.idea/workspace.xml", "/.idea/shelf"}

// inert reports whether a node below an item is left out of comparisons.
func inert(path string, n node) bool {
	return slices.ContainsFunc(busyPaths, func(busy string) bool { return strings.HasSuffix(path, busy) }) ||
		!n.is(unix.S_IFDIR) && strings.HasSuffix(path, ".sample") ||
		strings.HasSuffix(path, DisarmedSuffix) && (n.is(unix.S_IFLNK) || n.is(unix.S_IFREG) && n.Mode&0o111 == 0)
}
