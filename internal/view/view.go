// Package view applies a policy's rules to the file system as it is now: it
// finds real locations, expands patterns and settles conflicts. Both tiers of
// the sandbox are built from the result.
package view

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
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
	// Reserved are missing names that commands must not create, sorted. The parent
	// of each exists. The Access is Read or Deny, for what the host may put there.
	Reserved []Entry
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
	v := &View{Entries: make([]Entry, 0, len(rules))}
	resolver := fspath.Resolver{Reservable: reservable(rules)}
	// Most rules need no second look, and there are hundreds.
	var named []located
	for _, r := range rules {
		l := located{r, resolver.Resolve(r.Path)}
		e, ok, err := l.entry()
		if err != nil {
			return nil, l.wrap(err)
		}
		if ok && !r.Narrows {
			v.Entries = append(v.Entries, e)
			v.noteLinks(l.at, r.Access == policy.Deny || r.Access == policy.Read)
		}
		if !r.Default || r.Narrows {
			named = append(named, l)
		}
	}
	slices.SortFunc(v.Entries, func(a, b Entry) int { return cmp.Or(strings.Compare(a.Path, b.Path), rank(b)-rank(a)) })
	v.Entries = slices.CompactFunc(v.Entries, func(a, b Entry) bool { return a.Path == b.Path })
	tainted = slices.Concat(tainted, v.Writable())
	for _, l := range named {
		if err := checkLinks(l.rule, l.at, tainted); err != nil {
			return nil, l.wrap(err)
		}
		if l.at.Err != nil && l.rule.IfMissing == policy.Reserve && l.rule.Access < policy.Private {
			v.reserve(l.at, Entry{Access: l.rule.Access, Named: true}, &resolver)
		}
		if e, ok, _ := l.entry(); ok && l.rule.Narrows && v.At(e.Path).Access == policy.Write {
			v.put(e)
			v.noteLinks(l.at, true)
		}
	}
	v.guard(p, &resolver)
	v.sortReserved()
	return v, nil
}

// With returns a view that also has the given entries, where v has none.
func (v *View) With(entries ...Entry) *View {
	wider := *v
	wider.Entries = append(make([]Entry, 0, len(v.Entries)+len(entries)), v.Entries...)
	for _, e := range entries {
		if _, taken := wider.find(e.Path); !taken {
			wider.put(e)
		}
	}
	return &wider
}

// Replacing returns a view that has e, and nothing below it.
func (v *View) Replacing(e Entry) *View {
	other := *v
	other.Entries = slices.DeleteFunc(slices.Clone(v.Entries), func(old Entry) bool { return fspath.Within(old.Path, e.Path) })
	other.Links = slices.DeleteFunc(slices.Clone(v.Links), func(old Link) bool { return fspath.Within(old.Path, e.Path) })
	other.put(e)
	return &other
}

func (v *View) find(path string) (int, bool) {
	return slices.BinarySearchFunc(v.Entries, path, func(e Entry, path string) int { return strings.Compare(e.Path, path) })
}

func (v *View) put(e Entry) {
	if i, found := v.find(e.Path); found {
		v.Entries[i] = e
	} else {
		v.Entries = slices.Insert(v.Entries, i, e)
	}
}

func (v *View) noteLinks(loc fspath.Location, restricts bool) {
	for _, link := range loc.Links {
		v.Links = append(v.Links, Link{Path: link, Restricts: restricts})
	}
}

// located is a rule with the real location of its path.
type located struct {
	rule policy.Rule
	at   fspath.Location
}

func (l located) wrap(err error) error {
	verbs := [...]string{policy.Deny: "deny", policy.Read: "allow reading", policy.Private: "make private", policy.Write: "allow writing"}
	return fmt.Errorf("cannot %s %s: %w", verbs[l.rule.Access], l.rule.Path, err)
}

// entry returns what the rule asks for. ok is false if that is nothing.
func (l located) entry() (e Entry, ok bool, err error) {
	r, loc := l.rule, l.at
	switch {
	case loc.Err == nil:
	case r.IfMissing == policy.Fail && errors.Is(loc.Err, fs.ErrNotExist):
		return e, false, errors.New("it does not exist")
	case r.IfMissing == policy.Fail:
		return e, false, loc.Err
	case r.Access != policy.Deny:
		return e, false, nil
	case loc.Closed != "":
		// The file may be there, and a command could open the directory up.
		loc.Path, loc.Dir, loc.Err = loc.Closed, true, nil
	}
	if r.Access == policy.Private && !loc.Dir {
		return e, false, errors.New("it is not a directory")
	}
	return Entry{Path: loc.Path, Access: r.Access, Dir: loc.Dir, Missing: loc.Err != nil, Named: !r.Default}, true, nil
}

func rank(e Entry) int {
	rank := [...]int{policy.Read: 0, policy.Private: 1, policy.Write: 2, policy.Deny: 3}[e.Access]
	if e.Named {
		rank += 4
	}
	return rank
}

// checkLinks refuses a grant that an agent may have redirected.
func checkLinks(r policy.Rule, loc fspath.Location, tainted []string) error {
	grants := loc.Err == nil && r.Access != policy.Deny && !r.Narrows
	for _, link := range loc.Links {
		if grants && fspath.WithinAny(link, tainted) {
			return fmt.Errorf("a sandboxed command could have made the link %s; name %s itself if you mean it", link, loc.Path)
		}
	}
	return nil
}

func (v *View) guard(p policy.Policy, resolver *fspath.Resolver) {
	var guards []Entry
	for _, path := range p.Guarded {
		loc := resolver.Resolve(path)
		e := v.At(loc.Path)
		if e.Path == loc.Path && e.Named && e.Access == policy.Write {
			continue
		}
		v.noteLinks(loc, true)
		switch {
		case e.Access != policy.Write:
		case loc.Err != nil:
			v.Unborn = append(v.Unborn, loc.Path)
			if p.ReserveGuarded {
				v.reserve(loc, Entry{Access: policy.Read, Guard: true}, resolver)
			}
		default:
			guards = append(guards, Entry{Path: loc.Path, Access: policy.Read, Dir: loc.Dir, Guard: true})
		}
	}
	for _, g := range guards {
		v.put(g)
	}
}

// At returns the deepest entry that covers the real path. If none does, it
// returns the zero Entry, which denies.
func (v *View) At(path string) Entry {
	for {
		if i, found := v.find(path); found && !v.Entries[i].Missing {
			return v.Entries[i]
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
	for _, e := range v.Entries {
		if e.Access == policy.Write {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// Below returns the entries strictly below dir.
func (v *View) Below(dir string) []Entry {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	start, found := v.find(prefix)
	if found {
		start++
	}
	end := start
	for end < len(v.Entries) && strings.HasPrefix(v.Entries[end].Path, prefix) {
		end++
	}
	return v.Entries[start:end]
}
