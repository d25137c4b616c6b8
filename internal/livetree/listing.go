package livetree

import (
	"strings"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/gitignore"
)

// Kind is what a name stands for. The numbers are stored.
type Kind uint8

// The kinds. From Ignored on, only the name is known.
const (
	Missing Kind = iota
	File
	Link
	Dir
	Ignored
	IgnoredDir
	// Hidden is denied by the policy.
	Hidden
	Unreadable
	// Special is a socket, a FIFO or a device.
	Special
)

// Covered reports whether the content is known.
func (k Kind) Covered() bool { return k == File || k == Link || k == Dir }

// Entry is one name in a directory.
type Entry struct {
	Name string
	Kind Kind
	// Mode has the permission bits, of an Unreadable too.
	Mode uint32
	// Target is a Link's.
	Target string
	// Stamp is a File's.
	Stamp
}

// Stamp changes whenever a file does. Anyone can set Modified back, but not Changed.
type Stamp struct {
	Size              int64
	Inode             uint64
	Modified, Changed int64
	// Recent is set if the file could change again within the same tick of the clock.
	Recent bool
}

// Code implements [codec.Value].
func (e *Entry) Code(c *codec.Coder) {
	codec.String(c, &e.Name)
	codec.Int(c, &e.Kind)
	codec.Int(c, &e.Mode)
	if e.Kind != File {
		codec.String(c, &e.Target)
		return
	}
	codec.Int(c, &e.Size)
	codec.Int(c, &e.Inode)
	codec.Int(c, &e.Modified)
	codec.Int(c, &e.Changed)
	codec.Bool(c, &e.Recent)
}

// Rules are what a directory says about ignoring.
type Rules struct {
	// Repository is set at the top of one, where outer rules end. Exclude is its info/exclude.
	Repository bool
	Exclude    string
	// Ignore is the directory's .gitignore.
	Ignore string
}

// Code implements [codec.Value]. The encoding is stored.
func (r *Rules) Code(c *codec.Coder) {
	codec.Bool(c, &r.Repository)
	codec.String(c, &r.Exclude)
	codec.String(c, &r.Ignore)
}

// Listing is a directory. Its entries are sorted by name.
type Listing struct {
	Rules
	Entries []Entry
}

// Code implements [codec.Value].
func (l *Listing) Code(c *codec.Coder) {
	l.Rules.Code(c)
	count := c.Count(len(l.Entries), maxEntries)
	for i := 0; i < count && !c.Failed(); i++ {
		if i == len(l.Entries) {
			l.Entries = append(l.Entries, Entry{})
		}
		l.Entries[i].Code(c)
	}
}

// maxEntries bounds the memory that one listing from a machine can take.
const maxEntries = 1 << 21

// Decode returns the listing in data, if that is one that a directory could have.
func Decode(data []byte) (l Listing, err error) {
	if codec.Unmarshal(data, &l) != nil {
		return l, errMalformed
	}
	for i, e := range l.Entries {
		if !isName(e.Name) || i > 0 && e.Name <= l.Entries[i-1].Name || e.Kind == Missing || e.Kind > Special || e.Mode&^permissions != 0 {
			return l, errMalformed
		}
	}
	return l, nil
}

const permissions = 0o777

func isName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// Join returns the path of a name. Paths are from the top of the tree, which is "".
func Join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// Split undoes Join.
func Split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// Ignorer says whether the rules ignore one path. The zero value is for the top.
type Ignorer struct {
	Ignored bool
	// InGit is set from a ".git" down, where no rule applies.
	InGit bool
	rules *gitignore.Rules
}

// Enter adds the rules of the directory that g is for.
func (g Ignorer) Enter(dir string, r Rules) Ignorer {
	if r.Repository {
		g.Ignored, g.rules = false, new(gitignore.Rules).With(dir, r.Exclude)
	}
	g.rules = g.rules.With(dir, r.Ignore)
	return g
}

// At returns the Ignorer for a path in the directory that g has entered.
func (g Ignorer) At(path string, isDir bool) Ignorer {
	g.InGit = g.InGit || strings.HasSuffix(path, "/.git")
	g.Ignored = g.Ignored || !g.InGit && g.rules.Match(path, isDir)
	return g
}
