// Package view applies a policy's rules to the file system as it is now: it
// finds real locations, expands patterns and settles conflicts. Both tiers of
// the sandbox are built from the result.
package view

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/policy"
)

// Entry is the rule that won on one real path.
type Entry struct {
	Path   string
	Access policy.Access
	Dir    bool
	// Missing is set for a denied path that does not exist yet.
	Missing bool
	// Named is set for a rule that the user asked for.
	Named bool
	// Guard is set for a guarded path. Its Access is Read.
	Guard bool
}

// View is a policy's file rules, resolved.
type View struct {
	// Entries are sorted by path, so parents come before their children.
	Entries []Entry
	// Links are the symbolic links through which the rules reach their paths.
	Links []Link
	// Unborn are the guarded paths that do not exist but could be created.
	Unborn []string

	byPath map[string]Entry
}

// Link is a symbolic link that a rule's path passes through.
type Link struct {
	Path string
	// Restricts is set if replacing the link would lift a restriction.
	Restricts bool
}

// Resolve builds the view of p. Links in the directories tainted, and in
// whatever p makes writable, may be an agent's work and widen no rule.
func Resolve(p policy.Policy, tainted ...string) (*View, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	rules, err := expand(p.Rules)
	if err != nil {
		return nil, err
	}
	// Those that narrow come last, once the others have had their say.
	slices.SortStableFunc(rules, func(a, b policy.Rule) int { return cmp.Compare(order(a), order(b)) })
	v := &View{byPath: make(map[string]Entry, len(rules))}
	var resolver fspath.Resolver
	locations := make([]fspath.Location, len(rules))
	for i, r := range rules {
		locations[i] = resolver.Resolve(r.Path)
		if r.Narrows && v.At(locations[i].Path).Access != policy.Write {
			continue
		}
		if err := v.add(r, locations[i]); err != nil {
			return nil, fmt.Errorf("cannot %s %s: %w", verb(r.Access), r.Path, err)
		}
	}
	tainted = slices.Concat(tainted, v.Writable())
	for i, r := range rules {
		if err := v.check(r, locations[i], tainted); err != nil {
			return nil, fmt.Errorf("cannot %s %s: %w", verb(r.Access), r.Path, err)
		}
	}
	v.guard(p.Guarded, &resolver)
	v.index()
	return v, nil
}

func (v *View) index() {
	v.Entries = slices.SortedFunc(maps.Values(v.byPath), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// With returns a view that also has the given entries, where v has none.
func (v *View) With(entries ...Entry) *View {
	if len(entries) == 0 {
		return v
	}
	wider := *v
	wider.byPath = maps.Clone(v.byPath)
	for _, e := range entries {
		if _, taken := wider.byPath[e.Path]; !taken {
			wider.byPath[e.Path] = e
		}
	}
	wider.index()
	return &wider
}

func order(r policy.Rule) int {
	if r.Narrows {
		return 1
	}
	return 0
}

func verb(a policy.Access) string {
	return [...]string{
		policy.Deny: "deny", policy.Read: "allow reading", policy.Private: "make private", policy.Write: "allow writing",
	}[a]
}

func (v *View) add(r policy.Rule, loc fspath.Location) error {
	switch {
	case loc.Err == nil:
	case r.IfMissing == policy.Fail && errors.Is(loc.Err, fs.ErrNotExist):
		return errors.New("it does not exist")
	case r.IfMissing == policy.Fail:
		return loc.Err
	case r.Access != policy.Deny:
		return nil
	case loc.Closed != "":
		// The file may be there, and a command could open the directory up.
		loc.Path, loc.Dir, loc.Err = loc.Closed, true, nil
	}
	if r.Access == policy.Private && !loc.Dir {
		return errors.New("it is not a directory")
	}
	e := Entry{Path: loc.Path, Access: r.Access, Dir: loc.Dir, Missing: loc.Err != nil, Named: !r.Default}
	if old, ok := v.byPath[e.Path]; !ok || rank(e) > rank(old) {
		v.byPath[e.Path] = e
	}
	for _, link := range loc.Links {
		v.Links = append(v.Links, Link{Path: link, Restricts: r.Access == policy.Deny || r.Access == policy.Read})
	}
	return nil
}

func rank(e Entry) int {
	rank := [...]int{policy.Read: 0, policy.Private: 1, policy.Write: 2, policy.Deny: 3}[e.Access]
	if e.Named {
		rank += 4
	}
	return rank
}

// check refuses the rules that would not mean what they say.
func (v *View) check(r policy.Rule, loc fspath.Location, tainted []string) error {
	if loc.Err != nil {
		if r.IfMissing == policy.Reserve && r.Access != policy.Write && v.Above(loc.Path).Access == policy.Write {
			return errors.New("it does not exist, and nothing would keep a command from creating it")
		}
		return nil
	}
	if r.Access == policy.Deny || r.Narrows || r.Default {
		return nil
	}
	for _, link := range loc.Links {
		if fspath.WithinAny(link, tainted) {
			return fmt.Errorf("a sandboxed command could have made the link %s; name %s itself if you mean it", link, loc.Path)
		}
	}
	return nil
}

func (v *View) guard(paths []string, resolver *fspath.Resolver) {
	var guards []Entry
	for _, path := range paths {
		loc := resolver.Resolve(path)
		e := v.At(loc.Path)
		if e.Path == loc.Path && e.Named && e.Access == policy.Write {
			continue
		}
		for _, link := range loc.Links {
			v.Links = append(v.Links, Link{Path: link, Restricts: true})
		}
		switch {
		case e.Access != policy.Write:
		case loc.Err != nil:
			v.Unborn = append(v.Unborn, loc.Path)
		default:
			guards = append(guards, Entry{Path: loc.Path, Access: policy.Read, Dir: loc.Dir, Guard: true})
		}
	}
	for _, g := range guards {
		v.byPath[g.Path] = g
	}
}

// At returns the deepest entry that covers the real path. If none does, it
// returns the zero Entry, which denies.
func (v *View) At(path string) Entry {
	for {
		if e, ok := v.byPath[path]; ok && !e.Missing {
			return e
		}
		if path == "/" || path == "." {
			return Entry{}
		}
		path = parent(path)
	}
}

// Above is like At, but leaves out an entry on path itself.
func (v *View) Above(path string) Entry {
	if path == "/" {
		return Entry{}
	}
	return v.At(parent(path))
}

func parent(path string) string {
	if !filepath.IsAbs(path) {
		return "."
	}
	return cmp.Or(path[:strings.LastIndexByte(path, '/')], "/")
}

// WritableAbove returns a Write entry above path, however far, if there is one.
// Landlock's grants reach all the way down.
func (v *View) WritableAbove(path string) (Entry, bool) {
	e := v.Above(path)
	for e.Path != "" && e.Access != policy.Write {
		e = v.Above(e.Path)
	}
	return e, e.Path != ""
}

// Readable reports whether commands can read the host's file at the real path.
func (v *View) Readable(path string) bool {
	a := v.At(path).Access
	return a == policy.Read || a == policy.Write
}

// Writable returns the paths of the Write entries, sorted.
func (v *View) Writable() []string {
	var paths []string
	for _, e := range v.byPath {
		if e.Access == policy.Write {
			paths = append(paths, e.Path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Below returns the entries strictly below dir.
func (v *View) Below(dir string) []Entry {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	start, found := slices.BinarySearchFunc(v.Entries, prefix, func(e Entry, p string) int { return strings.Compare(e.Path, p) })
	if found {
		start++
	}
	end := start
	for end < len(v.Entries) && strings.HasPrefix(v.Entries[end].Path, prefix) {
		end++
	}
	return v.Entries[start:end]
}
